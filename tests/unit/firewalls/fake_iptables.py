"""A filter table that is listed as by iptables-save, and edited as by iptables-restore --noflush."""

from unit.datapath.words import lines

from ansible_collections.vpcnet.cni.plugins.module_utils._core.firewalls import listings


class Iptables:
    def __init__(self, saved, program="iptables-nft"):
        self._program = program
        self._policies = {}
        self._rules = {}
        self.load(saved)

    def load(self, script):
        for line in lines(script):
            if line.startswith(":"):
                chain, policy = line[1:].split()[:2]
                self._policies[chain], self._rules[chain] = policy, []
            elif line not in ("*filter", "COMMIT"):
                self._edit(*line.split(" ", 2))

    def listing(self):
        found = [f":{chain} {policy} [0:0]" for chain, policy in self._policies.items()]
        for chain, rules in self._rules.items():
            found += [f"-A {chain} {rule}" for rule in rules]
        return "\n".join(["*filter", *found, "COMMIT"])

    def table(self):
        return listings.from_iptables(self._program, self.listing())

    def _edit(self, command, chain, rule=""):
        rules = self._rules[chain]
        if command == "-A":
            rules.append(rule)
        elif command == "-I":
            number, rule = rule.split(" ", 1)
            assert 1 <= int(number) <= len(rules) + 1
            rules.insert(int(number) - 1, rule)
        elif command == "-D":
            rules.remove(rule)
        else:
            assert command == "-X" and not rules and f"-j {chain}" not in self.listing()
            del self._policies[chain], self._rules[chain]
