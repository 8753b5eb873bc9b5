"""The page of docs/client.md in a new Vite app, in Chromium. See `.ci/compat-vite`."""

import os
import subprocess
from pathlib import Path

import pytest

from tests import programs
from tests.compat.guides import assert_survives_a_reload, write_files
from tests.example.conftest import tabs as tabs
from tests.servers import serve_process

VITE = ["node", "node_modules/vite/bin/vite.js"]
FILES = {
    "index.html": '<div id="root"></div><script type="module" src="/src/main.tsx"></script>',
    "vite.config.mjs": 'export default { server: { proxy: { "/api": process.env.BACKEND_URL } } };',
    "tsconfig.json": """{
        "compilerOptions": { "jsx": "react-jsx", "strict": true, "skipLibCheck": true },
        "files": ["src/Chat.tsx"]
    }""",
    "src/main.tsx": """
        import { StrictMode } from "react";
        import { createRoot } from "react-dom/client";
        import { Chat } from "./Chat";

        const chat = <Chat id={location.search.slice(1)} />;
        createRoot(document.getElementById("root")).render(<StrictMode>{chat}</StrictMode>);
    """,
}


@pytest.fixture(scope="module")
def project():
    project = write_files(Path(os.environ["VITE_PROJECT"]))
    for name, text in FILES.items():
        (project / name).write_text(text)
    subprocess.run(["node_modules/.bin/tsc", "--noEmit"], cwd=project, check=True)
    subprocess.run([*VITE, "build"], cwd=project, check=True)
    return project


def test_the_whole_chat_takes_under_30_lines(project):
    assert len((project / "src/Chat.tsx").read_text().splitlines()) < 30


@pytest.mark.parametrize("mode", ["dev", "preview"])
def test_an_answer_streams_survives_a_reload_and_stops(tabs, project, mode):
    port = programs.free_port()
    command = [*VITE, mode, "--host", "127.0.0.1", "--port", str(port)]
    with serve_process("backend:app", cwd=project) as backend:
        env = os.environ | {"BACKEND_URL": backend.url}
        with programs.start(command, port, cwd=project, env=env) as frontend:
            try:
                tabs[0].goto(f"http://127.0.0.1:{port}/?{mode}")
                assert_survives_a_reload(tabs[0])
            finally:
                tabs[0].goto("about:blank")
                frontend.kill()
