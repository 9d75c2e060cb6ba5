"""Pushes transport archives to a real registry, byte for byte or with their accesses changed."""

import json
import tarfile
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from discovery_controller.ocm.storage.layout import IMAGE_INDEX, IMAGE_MANIFEST, digest_of

_OPENER = build_opener(ProxyHandler({}))


def read_archive(path):
    """Its blobs by digest, and its index under `index`."""
    with tarfile.open(path) as archive:
        files = {
            m.name.rpartition("/")[2]: archive.extractfile(m).read() for m in archive if m.isfile()
        }
    blobs = {name.replace(".", ":"): data for name, data in files.items()}
    return blobs | {"index": json.loads(files["artifact-index.json"])["artifacts"]}


def _send(method, url, data=None, media_type="application/octet-stream"):
    with _OPENER.open(Request(url, data, {"Content-Type": media_type}, method=method)) as answer:
        return answer.headers


def push_artifact(registry, repository, tag, digest, blobs):
    root, manifest = f"{registry.url}/v2/{repository}", json.loads(blobs[digest])
    for child in manifest.get("manifests", ()):
        push_artifact(registry, repository, child["digest"], child["digest"], blobs)
    for part in filter(None, (manifest.get("config"), *manifest.get("layers", ()))):
        location = urlsplit(_send("POST", f"{root}/blobs/uploads/")["Location"]).path
        _send("PUT", f"{registry.url}{location}?digest={part['digest']}", blobs[part["digest"]])
    media_type = manifest.get("mediaType") or (
        IMAGE_MANIFEST if "config" in manifest else IMAGE_INDEX
    )
    _send("PUT", f"{root}/manifests/{tag}", blobs[digest], media_type)


def push_archive(registry, prefix, path, rewrite=None):
    """`rewrite` may change each resource of descriptors that are stored as JSON."""
    blobs = read_archive(path)

    def store(pointer, document):
        data = json.dumps(document).encode()
        blobs[digest_of(data)] = data
        pointer.update(digest=digest_of(data), size=len(data))

    def edit(pointer):
        document = json.loads(blobs[pointer["digest"]])
        if "component" in document:
            for resource in document["component"]["resources"] or ():
                rewrite(resource)
        else:
            edit((document.get("manifests") or document["layers"])[0])
        store(pointer, document)

    for entry in blobs["index"]:
        if entry.get("tag"):
            if rewrite:
                edit(entry)
            push_artifact(
                registry, f"{prefix}/{entry['repository']}", entry["tag"], entry["digest"], blobs
            )
