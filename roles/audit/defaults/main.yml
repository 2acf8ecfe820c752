---
vpcnet_audit_dir: vpcnet-audit
vpcnet_audit_fail_on: warning
vpcnet_audit_leases: true
vpcnet_audit_subnet_threshold: 90
vpcnet_audit_publish: false
