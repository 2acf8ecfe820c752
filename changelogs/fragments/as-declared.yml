---
breaking_changes:
  - >-
    Every new container now has the groups of ``vpcnet_security_groups``. A primary ENI with other groups serves no new
    container, so an m5.large has room for 18 and not 27. Running containers are not touched, and the audit lists them
    as ``security_group_drift``. Before you upgrade, run ``site`` with ``--check`` to see the ENIs that it will add, and
    make sure that those groups admit all that containers need. Under Kubernetes, set ``maxPods`` again. To keep the
    primary ENI in use, give the instance the same groups.
  - >-
    Without ``vpcnet_security_groups``, the pool's ENIs now follow the primary ENI's groups, as they follow its timeouts
    and ENA Express. If you have given them other groups by hand, put those in the variable before you upgrade.
    ``--check`` names each ENI that would change.
  - >-
    A primary ENI that is outside ``vpcnet_subnets``, or lacks the declared timeouts or ENA Express, now serves new
    containers only when the node can get no other address. Set ``vpcnet_use_primary_eni: true`` to fill it first as
    before. Security groups that EC2 does not know, and subnet tags that match nothing, are refused before any change.
  - >-
    A change of ``vpcnet_tags`` or ``vpcnet_fleet`` now reaches the pool's existing ENIs. Attach the new ``node.json`` or
    ``refill.json`` before you upgrade, since that needs their statement ``RetagPoolEnis``.
  - >-
    The metadata guard now also covers a VM or other guest that has a named lease. If one relies on the instance
    profile, give it credentials of its own, or set ``vpcnet_metadata_guard: false``.
  - >-
    ``site`` refuses a node on which nm-cloud-setup looks after addresses of your own, where it used to mask that
    service and warn. Put those addresses in NetworkManager's profiles, and disable the service.
minor_changes:
  - >-
    A node keeps an address that a container has chosen, also across a reboot, and gives it to no container that has not
    chosen it. A refused choice is a problem in ``vpcnet status``. The upgrade learns the choices of Docker's containers.
    Under the other runtimes, create each such container anew once.
  - >-
    A Docker network of your own can use the IPAM driver ``vpcnet``, and then takes chosen addresses. The manual's
    Compose recipe now gives each project such a network, so that projects no longer share their services' names.
  - >-
    A node with an auto-assigned public address gives the pool's ENIs back as it powers off, so that it gets a new
    address at its next start. ``site`` and the audit warn only where it cannot.
  - >-
    ``vpcnet doctor`` and ``vpcnet who`` know a Docker container by its name and id, however briefly it ran. The field
    ``container_id`` has that id, where it had the id of Docker's endpoint.
bugfixes:
  - A timeout or ENA Express that is taken out of the inventory leaves the pool's ENIs too.
  - Once ``vpcnet_mtu`` is taken out, the pool follows the primary ENI's MTU again.
  - The metrics file is deleted when ``vpcnet_metrics_textfile`` names another or none.
  - CNI STATUS passes while the node has containers, so a drain or a stopped agent no longer gets its pods evicted.
  - Under Docker, the late release of an address no longer fails the start of the next container that has it.
  - >-
    When both the store and ``rescue.json`` are lost, named leases keep their addresses, and the primary ENI's idle
    addresses stay the pool's.
