---
# Warn of a subnet early enough to add another.
vpcnet_audit_subnet_threshold: 80

# Everybody who can read the job can read its report, so leave the containers' names and addresses out.
vpcnet_audit_leases: false

vpcnet_audit_waivers:
  - rule: public_address_at_risk
    node: "builder*"
    until: "2027-06-30"
    reason: Builders are terminated and never stopped.
