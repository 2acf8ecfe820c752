---
minor_changes:
  - The playbooks ``site`` and ``image`` have the tags ``runtime``, ``host``, ``agent``, ``pool``, ``tuning`` and ``cni``.
  - Each step of a role is a task of its own, so the output names what changed, and a healthy run prints ``ok``.
  - Every role that installs something has removal tasks (``tasks_from=remove``), which the playbook ``remove`` runs.
  - The role ``host`` installs nftables with ``ansible.builtin.package``, and restarts systemd-networkd in a handler.
  - Nodes get only the code that they run, and no longer get pyroute2.
  - >-
    ``pool_simulate`` no longer guesses at forms of a trace that its manual does not list. Thousands marks are refused
    with the line and the value, and a row of totals counts as a node. ``cni_config`` refuses a ``src`` file that is
    neither UTF-8 nor UTF-16.
bugfixes:
  - pool_simulate - the rows of a node called ``sum`` or ``total`` are no longer dropped.
  - The commands ``vpcnet drain`` and ``vpcnet undrain`` refuse to run beside aws-node, as ``warm_pool`` does.
  - The playbook ``remove`` deletes the metrics file, which node_exporter would have gone on serving.
  - The removal tasks of the roles ``cni`` and ``tuning`` no longer install the code first.
