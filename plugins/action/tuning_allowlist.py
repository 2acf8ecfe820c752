# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from ..module_utils._core.tuning import allowlist
from ..plugin_utils._source import SourceAction


class ActionModule(SourceAction):
    module = "tuning_allowlist"
    option = "patterns"
    decoding_errors = allowlist.DECODING_ERRORS
