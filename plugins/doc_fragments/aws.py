# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  region:
    description: The AWS region. Unless given, it comes from the instance or from the standard AWS settings.
    type: str
    aliases: [aws_region]
  profile:
    description: A profile in the AWS configuration of the host that calls EC2. Not together with O(access_key).
    type: str
    aliases: [aws_profile]
  endpoint_url:
    description: The URL of the EC2 API, such as that of a VPC endpoint.
    type: str
    aliases: [aws_endpoint_url]
  access_key:
    description: An access key ID. It is used while the task runs, and is never stored.
    type: str
    aliases: [aws_access_key_id, aws_access_key]
  secret_key:
    description: The secret of O(access_key).
    type: str
    aliases: [aws_secret_access_key, aws_secret_key]
  session_token:
    description: The session token of temporary credentials.
    type: str
    aliases: [aws_session_token]
"""
