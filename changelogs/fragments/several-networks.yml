---
minor_changes:
  - A Docker container can be on several networks of our driver.
  - >-
    A container that starts again within the cooldown gets its last addresses back, and so does a new container, pod or
    Nomad group of the same name. A crash loop no longer uses up the pool.
breaking_changes:
  - >-
    Our containers reach those on Docker's bridges only through published ports, as another bridge's containers do. If
    one of ours calls such a container by its address, put it on that bridge too before you upgrade, or insert a rule
    that accepts this at the top of ``DOCKER-USER``.
  - >-
    Under Docker's ``DROP`` policy, the far end of a tunnel no longer reaches our containers by address unless a rule of
    yours admits it. If you rely on that, add such a rule before you upgrade.
security_fixes:
  - >-
    When the agent turned forwarding on before Docker did, Docker left the policy of ``FORWARD`` at ``ACCEPT``, and its
    bridges' unpublished ports open. The agent now sets ``DROP`` where Docker would have, also during the upgrade. If
    the host forwards other traffic and relies on ``ACCEPT``, set ``net.ipv4.ip_forward = 1`` in ``/etc/sysctl.d``
    first.
bugfixes:
  - >-
    A container on our network and on another could answer by the wrong one, so that its published ports or one of its
    addresses seemed dead while the doctor passed. The upgrade mends running containers.
  - Under Docker's ``DROP`` policy, our containers lost packets whenever Docker started or made a network.
  - Docker's stopped containers could not start after ``docker network prune``.
  - A Docker container that ended within a second or two had no name in ``vpcnet who``.
