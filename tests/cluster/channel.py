"""A conda channel of tiny packages. Each has one program, which prints its name and version."""

import hashlib
import io
import json
import tarfile


class Channel:
    def __init__(self, path):
        self.path, self._records = path, {}
        (path / "noarch").mkdir(parents=True)

    def add(self, name, version, depends=(), files=None):
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": list(depends)}
        index |= {"subdir": "noarch", "noarch": "generic"}
        files = {f"bin/{name}": f"#!/bin/sh\necho {name}-{version}\n"} | (files or {})
        paths = [{"_path": path, "path_type": "hardlink"} for path in files]
        files["info/index.json"] = json.dumps(index)
        files["info/paths.json"] = json.dumps({"paths": paths, "paths_version": 1})
        package = self.path / "noarch" / f"{name}-{version}-0.tar.bz2"
        with tarfile.open(package, "w:bz2") as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(text), 0o755
                archive.addfile(member, io.BytesIO(text.encode()))
        self._records[package.name] = index | {"sha256": hashlib.sha256(package.read_bytes()).hexdigest()}
        (self.path / "noarch/repodata.json").write_text(json.dumps({"packages": self._records}))
        return package
