"""As near to a pod as a machine with no container engine comes.

It has the Dockerfile's user, variables and paths, and the pod's arguments, variables and volumes,
under a read-only root of its own. The programs are this machine's, and so is the network.
"""

import re
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path

from deployment.tools import DEPLOY
from harness.paths import BIN, PROVIDER_MIRROR
from harness.process import Json, Process
from harness.sandbox import Sandbox

DOCKERFILE = (DEPLOY / "image/Dockerfile").read_text().replace("\\\n", "")
SYSTEM = ("/bin", "/dev", "/lib", "/lib64", "/proc", "/usr/bin", "/usr/lib")


def instruction(name: str) -> list[str]:
    """The arguments of the Dockerfile's last such instruction."""
    return str(re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[-1]).split()


def can_isolate() -> bool:
    probe = "unshare --mount mount -t tmpfs tmpfs /tmp"
    return subprocess.run(["sh", "-c", probe], capture_output=True).returncode == 0


def start(
    sandbox: Sandbox, pod: Json, volumes: Mapping[str, Path], env: Mapping[str, str]
) -> Process:
    """`volumes` has a folder for each of the pod's that is not to start empty."""
    [container] = pod["containers"]
    user, group = (pod["securityContext"][key] for key in ("runAsUser", "runAsGroup"))
    assert [f"{user}:{group}"] == instruction("USER")
    image = dict(pair.split("=") for pair in instruction("ENV"))

    mounts = {path: Path(path) for path in SYSTEM if Path(path).exists()} | {
        "/usr/local/bin/tfleet": sandbox.binary,
        "/usr/local/bin/tofu": BIN / "tofu",
        "/etc/ssl": Path("/etc/ssl"),
        image["TFLEET_TERRAFORM_PROVIDER_MIRROR"]: PROVIDER_MIRROR,
    }
    root = sandbox.folder / f"root-{container['name']}"
    root.mkdir()
    steps = [["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", str(root)]]
    for mount in container["volumeMounts"]:
        if mount["name"] in volumes:
            mounts[mount["mountPath"]] = volumes[mount["name"]]
        else:
            empty = f"X-mount.mkdir,uid={user},gid={group}"
            steps.append(
                ["mount", "-t", "tmpfs", "-o", empty, "tmpfs", f"{root}{mount['mountPath']}"]
            )
    for target, source in mounts.items():
        inside = f"{root}{target}"
        make = ["mkdir", "-p"] if source.is_dir() else ["install", "-D", "/dev/null"]
        steps += [[*make, inside], ["mount", "--rbind", "-o", "ro", str(source), inside]]
    [folder] = instruction("WORKDIR")
    inside_root = [f"--root={root}", f"--wd={folder}", f"--setuid={user}", f"--setgid={group}"]
    steps += [
        ["mount", "-o", "remount,ro", str(root)],
        ["exec", "unshare", *inside_root, "/usr/local/bin/tfleet", *container["args"]],
    ]

    sandbox.env.pop("SSL_CERT_FILE", None)  # That file is outside the container.
    variables = image | {it["name"]: it["value"] for it in container["env"]}
    return sandbox.spawn(
        container["name"],
        ["unshare", "--mount", "sh", "-ec", "\n".join(map(shlex.join, steps))],
        {"PATH": "/usr/local/bin:/usr/bin:/bin", **variables, **env},
    )
