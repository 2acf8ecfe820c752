---
minor_changes:
  - A node makes independent EC2 calls side by side, so that a burst of starts waits for one round of new ENIs.
  - >-
    The auto policy returns a large surplus after two minutes, keeps room for at most 48 more containers, and makes fewer
    calls on slow loads.
  - >-
    An idle node reads EC2 less than twice an hour. It learns of a new Elastic IP from the metadata service, and of other
    changes to its ENIs' attributes within 70 minutes.
  - A throttled node pauses longer, makes one call at a time, and does not create ENIs to get round the throttle.
  - >-
    ``selection: aws_node`` draws an ENI as aws-node does. Use it in ``pool_simulate``, where ``random`` overstates
    aws-node's idle addresses.
  - "``pool_simulate`` returns ``mean_wait_seconds`` and ``longest_wait_seconds``."
