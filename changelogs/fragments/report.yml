---
minor_changes:
  - >-
    The audit's reports list each node's leases, and the page says which node and container hold an address.
    ``vpcnet_audit_leases: false`` leaves them out.
  - >-
    Subnets are reported with the fullest first. One that reaches ``vpcnet_audit_subnet_threshold``, 90 percent unless
    set, is the new warning ``subnet_low``, which fails the play unless it is waived.
  - The page keeps its filters, order and pages in the URL, prints whole on A4, fits a phone and works by keyboard.
  - Each node in ``audit.json`` has the time of its audit, and the page of a merged report shows the age of old slices.
bugfixes:
  - The page no longer calls a node "as declared" beside a waived error, or beside advice that fails the audit.
  - The page no longer draws as free the parts of a shared subnet that other accounts may use, and lists all its users.
  - The page's search matches an address exactly, and also looks at remedies, severities, states and waivers.
