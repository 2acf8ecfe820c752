---
minor_changes:
  - The command ``vpcnet doctor`` runs the audit's checks on a node, or follows one container's path.
  - The command ``vpcnet who`` says who has an address, or had it at a given time.
  - >-
    The role ``cni`` ends by proving that a container can start, and so do ``agent`` and ``pool`` after a change. A play
    that used to pass on a node where none can now fails. ``vpcnet_prove_start`` turns the proof off.
  - The variable ``vpcnet_networks`` declares further networks. The audit checks them, and those of ``cni_config`` tasks.
  - A kubelet node that has no ``loopback`` plugin gets one.
  - The journal, problems and findings give the names of pods, containers and Nomad jobs.
  - "``vpcnet history`` lists the leases that a reboot ended, and ``--names`` adds the columns ``address`` and ``name``."
  - >-
    ``vpcnet status`` fits 100 columns. Its table of leases shows each container's short id and name, and the whole
    owner is in ``vpcnet status --json``.
  - "``vpcnet drain`` prints its progress."
  - Each finding has a ``message`` in full sentences, and the play prints the audit's summary as plain lines with remedies.
  - The audit has the rule ``start_fails``.
bugfixes:
  - >-
    ``site``, the role ``cni`` and ``cni_config`` refuse tuning that no container can have, also in check mode, and do not
    replace a working conflist with one whose plugins are missing or fail.
  - The conflist has the newest CNI version that all its chained plugins speak.
  - The role ``cni`` refuses a node that has another cluster network, as ``site`` does.
  - On a node that runs aws-node, ``site`` names the steps that work.
  - In check mode, ``ip_lease`` predicts a change on a node that has no pool yet, and ``pool_info`` is skipped there.
  - >-
    A stock installation gets no warning and no finding. ``cooldown_short`` is reported only below the default, upstream's
    ``tuning`` only if a network uses it, and a second network is not told to remove ours.
  - The audit reports aws-node's pods whose addresses EC2 no longer assigns, and counts them as leased.
