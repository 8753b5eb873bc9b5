"""A real nginx in front of a server."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.programs import free_port, start

# Nothing here bears on proxying but `proxy_pass`. The paths let it run without privileges.
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    {paths}
    server {{
        listen 127.0.0.1:{port};
        {locations}
    }}
}}
"""
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def nginx(upstream, location="location / { proxy_pass UPSTREAM; }"):
    """Gives the proxy's base URL."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin") or "nginx"
    port, paths = free_port(), " ".join(f"{name}_temp_path {name};" for name in TEMPORARY)
    locations = location.replace("UPSTREAM", upstream)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "conf").write_text(CONFIG.format(port=port, paths=paths, locations=locations))
        process = start([program, "-p", folder, "-c", "conf", "-e", "stderr"], port)
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
            process.wait()
