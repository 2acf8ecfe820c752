"""Parts of the apt repository of spare packages, which is too large to copy to every node that needs one of them."""

import email
import io
import re
import tarfile

from .. import layout


def archive_of(names):
    """A repository, as a tar file, of the named packages and of those that they need and the node image lacks."""
    stanzas = (layout.REPOSITORY / "Packages").read_text().strip().split("\n\n")
    packages = {stanza: email.message_from_string(stanza) for stanza in stanzas}
    if unknown := set(names) - {fields["Package"] for fields in packages.values()}:
        raise AssertionError(f"add {', '.join(sorted(unknown))} to SPARE_PACKAGES, and run `make setup`")
    wanted, chosen = set(names), {}
    while more := {
        stanza: fields
        for stanza, fields in packages.items()
        if stanza not in chosen and wanted & _named(fields, "Package", "Provides")
    }:
        chosen |= more
        wanted.update(*(_named(fields, "Depends", "Pre-Depends") for fields in more.values()))
    content, index = io.BytesIO(), "\n\n".join([*chosen, ""]).encode()
    with tarfile.open(fileobj=content, mode="w") as archive:
        entry = tarfile.TarInfo("Packages")
        entry.size = len(index)
        archive.addfile(entry, io.BytesIO(index))
        for fields in chosen.values():
            archive.add(layout.REPOSITORY / fields["Filename"], fields["Filename"])
    return content.getvalue()


def _named(fields, *keys):
    return {name for key in keys for name in re.findall(r"(?:^|[,|])\s*([\w.+-]+)", fields.get(key, ""))}
