"""What a module's scenarios share: the lab, the hosts beyond the two nodes, the prober and the disks."""

import resource

from integration import installed_disks
from integration.differential.prober import Place, Prober
from integration.differential.probes import SERVED_PORTS


class Shared:
    def __init__(self, lab, disks, release=None):
        """With a release, our nodes run that in the checkout's place."""
        self.lab, self._disks, self._release = lab, disks, release
        # A round has a few thousand sockets.
        _soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        self.prober = Prober()
        self.other_node = lab.launch()
        paths = {"other node": self.other_node.file("/proc/1/ns/net"), "outside": lab.file("/run/netns/outside")}
        self.places = {name: Place(self.prober, name, path) for name, path in paths.items()}
        for place in self.places.values():
            place.serve(SERVED_PORTS)

    def close(self):
        for place in self.places.values():
            place.close()
        self.prober.selector.close()
        self.other_node.terminate()

    def disk(self, system, is_ours):
        if is_ours:
            return installed_disks.disk_of(system, self._disks, self._release)
        return installed_disks.plain_disk_of(system, self._disks)

    def call(self, node, module, arguments):
        if self._release:
            return node.module(module, arguments, env=self._release.environment)
        return node.call(module, arguments)
