"""Builds zip archives in memory."""

import io
import zipfile

CNEC_FILES = {
    f"cnec/data/plain/named_ent_{stem}.txt": f"<pf Ann> {stem}\n" for stem in ("train", "dtest", "etest")
}


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()
