---
# Add a schedule to the project, and give it these variables:
#   VPCNET_SOURCE             where the collection is, such as a git+https URL
#   ANSIBLE_PRIVATE_KEY_FILE  a variable of the type File, with the nodes' SSH key
#   KNOWN_HOSTS               the nodes' host keys
# The runner must reach the nodes, and have AWS credentials with the policy audit.json.
audit:
  image: python:3.13
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  before_script:
    - pip install ansible-core boto3
    - ansible-galaxy collection install "$VPCNET_SOURCE"
    - chmod 600 "$ANSIBLE_PRIVATE_KEY_FILE"
    - mkdir -p ~/.ssh && echo "$KNOWN_HOSTS" >>~/.ssh/known_hosts
  script:
    - ansible-playbook -i inventory vpcnet.cni.audit
  artifacts:
    when: always
    paths: [vpcnet-audit]
    reports:
      junit: vpcnet-audit/audit.xml
