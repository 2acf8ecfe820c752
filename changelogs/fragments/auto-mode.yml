minor_changes:
  - >-
    ``vpcnet_mode: auto`` takes single addresses while they suffice, and /28 prefixes for a burst of starts or when the
    ENIs are full. An m5.large then runs 132 containers. The default is still ``secondary``. The field ``mode`` of
    ``pool_info`` and of the audit's report can now be ``auto``.
  - >-
    The auto policy refills sooner in a node's first burst, and attaches the next ENI early after a batch of 6 starts,
    where it took 8.
  - Many containers that start at once are connected faster, and their first call to EC2 comes sooner.
  - >-
    A throttled node pauses for at most 14 seconds during the first minute, and then for up to a minute. So a fleet that
    boots at once is served sooner.
