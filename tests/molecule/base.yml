---
# Every scenario runs inside a lab, on its nodes. Give `lab run` the --os that the scenario names, if it names one:
#   MOLECULE_GLOB='tests/molecule/*/molecule.yml' tests/lab/lab run -- molecule -c tests/molecule/base.yml test -s NAME
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${ANSIBLE_INVENTORY}
        - --diff
scenario:
  test_sequence:
    - prepare
    - converge
    - idempotence
    - check
    - verify
