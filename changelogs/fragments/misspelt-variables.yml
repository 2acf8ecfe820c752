---
breaking_changes:
  - >-
    A variable whose name narrowly misses one of ours, such as ``vpcnet_security_group`` or ``vpnet_mode``, now fails
    every playbook and role before any change. It used to get a warning, while its setting went back to the default.
    The same holds for a misspelt key of an upstream plugin or of ``vpcnet_agent_environment``. Before you upgrade, run
    ``site`` with ``--check``, and correct or rename each variable that it names. Your own variables that are like none
    of ours keep working.
bugfixes:
  - >-
    A playbook that matches no host fails under ``--limit`` too, and so do ``sweep`` and ``audit_merge`` when the limit
    leaves out ``localhost``. They used to do nothing and pass.
