---
minor_changes:
  - A ``site`` with nothing to change takes two round trips to each node where it took ten, and modules run from the
    code that the node has installed. A node that lacks that very code, or whose copy is damaged, is sent what the task
    needs, and keeps none of it.
bugfixes:
  - A node with ``vpcnet_ip_families`` set to IPv6 alone no longer refuses every start when its first ENI is leased in
    full and has no room for a /80. Another ENI serves.
  - A variable whose value is ``omit`` counts as not set in the playbooks' checks and the audit, as it does in the roles.
