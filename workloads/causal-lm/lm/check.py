"""Checks the Megatron-LM launchers with no GPU, from the commands that they print."""

import argparse

import checkout
import commands
from demo import results

PARSER = "Megatron's parser and validate_args accept the commands"
HELPER = "Megatron's dataset helper is prebuilt"


def expect_none(name, faults):
    faults = list(faults)
    if faults:
        more = f"\n  and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise SystemExit(f"not true: {name}\n  " + "\n  ".join(faults[:3]) + more)
    print(f"ok: {name}")
    results.report(values=[results.value(name, [], faults)])


def skip(name, reason):
    print(f"skipped: {name}: {reason}")
    results.skip(name, reason)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("launchers", nargs="+", choices=list(commands.NODES))
    parser.add_argument("--require-megatron", action="store_true", help="fail if it is absent")
    arguments = parser.parse_args()
    printed = [one for name in arguments.launchers for one in commands.every_command(name)]
    expect_none(
        f"the parallel sizes of {len(printed)} commands divide the model and the world",
        (fault for command in printed for fault in commands.size_faults(command)),
    )
    expect_none(
        "too few nodes are refused",
        (fault for name in arguments.launchers for fault in commands.minimum_faults(name)),
    )
    if (commands.CHECKOUT / "pretrain_gpt.py").exists():
        expect_none(HELPER, checkout.helper_faults())
        try:
            expect_none(PARSER, checkout.parser_faults(printed))
        except checkout.NeedsDriver as reason:
            skip("parser", str(reason))
        skip("megatron", "training with Megatron needs GPUs, Transformer Engine and apex")
    elif arguments.require_megatron:
        raise SystemExit(f"{commands.CHECKOUT} lacks Megatron-LM's pretrain_gpt.py")
    else:
        for name in ("parser", "helper"):
            skip(name, "Megatron-LM is not in this image; the megatron workload adds it")


if __name__ == "__main__":
    main()
