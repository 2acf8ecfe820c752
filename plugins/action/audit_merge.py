# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Merge the reports of slices, on the controller."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._core.audit import records
from ..module_utils._core.audit.report import audit_json, slices
from ..module_utils._core.errors import InvalidInput, VpcnetError
from ..module_utils._glue import audit
from ..plugin_utils import _audit_files, _misspellings, _variables

_PUBLISHED = re.compile("audit_slice_[a-z2-7]{16}")
_LEASES = "vpcnet_audit_leases"


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        _misspellings.refuse_in(self._task, task_vars or {})
        params = self.validate_argument_spec(audit.MERGE_ARGUMENTS)[1]
        try:
            reports = _audit_files.read(params["src"], params["dest"]) if params["src"] else _published(task_vars or {})
            if params["expect"] not in (None, len(reports)):
                raise InvalidInput(
                    f"there are {len(reports)} slices, not {params['expect']}: run the missing ones again"
                )
            document = audit_json.merge(reports, params["fail_on"])
            given = _variables.read({_LEASES: (task_vars or {}).get(_LEASES)}, self._templar)
            if not given["audit_leases"]:
                document = audit_json.without_leases(document)
            result = _audit_files.write(document, params["dest"])
        except VpcnetError as error:
            return {"failed": True, "msg": str(error)}
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            return {"failed": True, "msg": f"a slice is not as the audit wrote it ({error!r}): audit that slice again"}
        return {**result, "slices": len(reports)}


def _published(task_vars: Mapping[str, Any]) -> list[audit_json.Document]:
    names = sorted(filter(_PUBLISHED.fullmatch, task_vars))
    if not names:
        raise InvalidInput(
            "there is no slice to merge: name their folders (vpcnet_audit_slices, or the option src), "
            "or run after a job that set vpcnet_audit_publish"
        )
    return [slices.checked(json.loads(records.decompress(task_vars[name])), name) for name in names]
