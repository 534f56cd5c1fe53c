from imgforge.cli import main

main()
