---
# Prometheus rules for vpcnet. Copy the file and list it under rule_files.
groups:
  - name: vpcnet
    rules:
      - alert: VpcnetAgentSilent
        # For the textfile. With metrics_listen, alert on up == 0 for that job.
        expr: time() - vpcnet_updated_timestamp_seconds > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The agent on {{ $labels.instance }} has stopped reporting"
          remedy: Read journalctl -u vpcnet-agent -p warning on the node.
      - alert: VpcnetStartsRefused
        expr: sum by (instance, result) (increase(vpcnet_adds_total{result!="ok"}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Containers on {{ $labels.instance }} get no address ({{ $labels.result }})"
          remedy: Run vpcnet status on the node.
      - alert: VpcnetStartsWait
        expr: increase(vpcnet_add_waits_total[30m]) > 0.1 * increase(vpcnet_add_seconds_count[30m])
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the starts on {{ $labels.instance }} wait for an address"
          remedy: Raise the node's targets, or max_idle_addresses.
      - alert: VpcnetNodeNearlyFull
        expr: vpcnet_addresses{state="leased"} > ignoring (state) 0.9 * vpcnet_capacity_addresses
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The pool{{ with $labels.pool }} {{ . }}{{ end }} on {{ $labels.instance }} is over 90% full"
          remedy: Use prefix mode or a larger instance type, or run fewer containers there.
      - alert: VpcnetSubnetLow
        expr: min by (subnet) (vpcnet_subnet_free_addresses) < 64
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subnet }} has {{ $value }} free addresses"
          remedy: Add a subnet to vpcnet_subnets, or lower the targets.
      - alert: VpcnetEc2Failing
        expr: sum by (instance, action, code) (increase(vpcnet_ec2_errors_total[10m])) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.action }} keeps failing with {{ $labels.code }} on {{ $labels.instance }}"
          remedy: Check the node's IAM role, and the account's request limits.
      - alert: VpcnetProblem
        expr: vpcnet_problems_by_cause > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            The pool{{ with $labels.pool }} {{ . }}{{ end }} on {{ $labels.instance }} has a lasting problem
            ({{ $labels.cause }})
          remedy: "{{ $labels.remedy }}"
