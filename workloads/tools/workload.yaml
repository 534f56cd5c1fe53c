description: Compares the losses of two runs, and orders hosts by network topology
workspace: tools
needs: [common]
pip: [matplotlib]
apt: []
