"""Enough of the Hub's HTTP interface, on loopback, for the real client."""

import base64
import hashlib
import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlparse

TOKEN = "hf_" + "secret" * 5
TIMEOUT_SECONDS = 60  # Set explicitly, so that the client does not inherit the developer's setting.


class FakeHub(ThreadingHTTPServer):
    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.repos = {}  # Repository -> file name -> content, on main.
        self.branches = {}  # (repository, branch or pull request ref) -> file name -> content.
        self.commits = {}  # Commit hash -> file name -> content.
        self.private = {}
        self.read_only_repos = set()  # These accept only pull requests.
        self.failing_files = {}  # File name -> the HTTP status of its download.
        self.before_commit = lambda: None
        self.received = []  # Every URL and request body, and every uploaded file after decoding.
        self.home = home
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
        self.env |= {"HF_ENDPOINT": self.url, "HF_HOME": str(home), "HF_HUB_DISABLE_XET": "1", "NO_PROXY": "127.0.0.1"}
        self.env["HF_HUB_ETAG_TIMEOUT"] = str(TIMEOUT_SECONDS)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def redirect_client(self, monkeypatch):
        """Send this process's Hub requests here, and fail before any connection to another host."""
        from huggingface_hub import constants, hf_api
        from transformers.utils import hub as transformers_hub

        resolve_address = socket.getaddrinfo

        def resolve_loopback(host, *arguments, **options):
            assert host == "127.0.0.1", f"Unexpected request to {host}."
            return resolve_address(host, *arguments, **options)

        monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
        monkeypatch.setenv("NO_PROXY", "*")
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setattr(constants, "ENDPOINT", self.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", self.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(self.home / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", TIMEOUT_SECONDS)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(hf_api.api, "endpoint", self.url)
        monkeypatch.setattr(transformers_hub, "_hf_api", None)

    def get_files(self, repo, revision="main"):
        """Return the files of a branch or commit, or None if there is no such revision."""
        if revision == "main":
            return self.repos[repo]
        return self.branches.get((repo, revision), self.commits.get(revision))

    def record_commit(self, files):
        """Return the commit hash of `files`, which stays readable after the branch has moved."""
        content = repr(sorted((name, hash_blob(data)) for name, data in files.items()))
        commit_hash = hashlib.sha1(content.encode()).hexdigest()
        self.commits[commit_hash] = dict(files)
        return commit_hash


def hash_blob(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def describe_files(files, paths):
    return [{"type": "file", "path": path, "size": len(files[path]), "oid": hash_blob(files[path])} for path in paths]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, body, status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def split_path(self):
        self.server.received.append(unquote(self.path).encode())
        return [unquote(part) for part in urlparse(self.path).path.strip("/").split("/")]

    def is_authorized(self):
        return self.headers.get("Authorization") == f"Bearer {TOKEN}"

    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.received.append(body)
        parts = self.split_path()
        repo = "/".join(parts[2:4])
        if parts == ["api", "validate-yaml"]:
            return self.answer({})
        if "paths-info" in parts:
            files = hub.get_files(repo, parts[5])
            return self.answer(describe_files(files, [path for path in files if path in unquote(body)]))
        if not self.is_authorized():
            return self.answer({"error": "Invalid credentials"}, 401)
        if parts == ["api", "repos", "create"]:
            request = json.loads(body)
            repo = f"{request.get('organization') or 'user'}/{request['name']}"
            hub.repos.setdefault(repo, {})
            hub.private.setdefault(repo, request.get("private") or request.get("visibility") == "private")
            return self.answer({"url": f"{hub.url}/{repo}"})
        is_pull_request = "create_pr" in parse_qs(urlparse(self.path).query)
        if repo in hub.read_only_repos and not is_pull_request:
            return self.answer({"error": "No write access"}, 403)
        action, revision = parts[4:6]
        if action == "branch":
            if hub.get_files(repo, revision) is not None:
                return self.answer({"error": "Reference already exists"}, 409)
            hub.branches[repo, revision] = dict(hub.repos[repo])
            return self.answer({})
        if action == "preupload":
            files = json.loads(body)["files"]
            return self.answer({"files": [{**file, "uploadMode": "regular", "shouldIgnore": False} for file in files]})
        return self.apply_commit(repo, revision, list(map(json.loads, body.splitlines())), is_pull_request)

    def apply_commit(self, repo, revision, operations, is_pull_request):
        hub = self.server
        hub.before_commit()
        files = hub.get_files(repo, revision)
        if operations[0]["value"].get("parentCommit") not in (None, hub.record_commit(files)):
            return self.answer({"error": "A commit has happened since"}, 412)
        response = {}
        if is_pull_request:
            number = 1 + sum(name == repo and ref.startswith("refs/pr/") for name, ref in hub.branches)
            files = hub.branches[repo, f"refs/pr/{number}"] = dict(files)
            response["pullRequestUrl"] = f"{hub.url}/{repo}/discussions/{number}"
        for operation in operations[1:]:
            path = operation["value"]["path"]
            if operation["key"] == "deletedFile":
                del files[path]
            else:
                files[path] = base64.b64decode(operation["value"]["content"])
                hub.received.append(files[path])
        commit = hub.record_commit(files)
        return self.answer(response | {"commitOid": commit, "commitUrl": f"{hub.url}/{repo}/commit/{commit}"})

    def do_GET(self):
        hub, parts = self.server, self.split_path()
        is_api = parts[0] == "api"
        parts = parts[2:] if is_api else parts[parts[0] == "datasets" :]
        repo, path = "/".join(parts[:2]), "/".join(parts[4:])
        if repo not in hub.repos or (hub.private.get(repo) and not self.is_authorized()):
            return self.answer({}, 404, X_Error_Code="RepoNotFound")
        files = hub.get_files(repo, *parts[3:4])
        if files is None:
            return self.answer({}, 404, X_Error_Code="RevisionNotFound")
        commit = hub.record_commit(files)
        if is_api and parts[2:3] == ["refs"]:
            return self.answer({"branches": [], "converts": [], "tags": []})
        if is_api and parts[2:3] != ["tree"]:
            return self.answer({"id": repo, "sha": commit, "siblings": [{"rfilename": name} for name in files]})
        if is_api and not path:
            return self.answer(describe_files(files, files))
        if path in hub.failing_files:
            return self.answer({}, hub.failing_files[path])
        if is_api or path not in files:
            return self.answer({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        return self.answer(files[path], ETag=f'"{hash_blob(files[path])}"', X_Repo_Commit=commit)

    do_HEAD = do_GET
