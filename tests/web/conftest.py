"""Chromium, and servers of the project's own files on loopback."""

import os
import shutil
import threading

import pytest
from playwright.sync_api import sync_playwright

from tools.web.serve import ISOLATION, make_server


@pytest.fixture(scope="session")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="session")
def serve():
    """Gives the address of a folder. Most static hosts do not isolate their pages."""
    servers = []

    def start(folder, isolated=True):
        servers.append(make_server(folder, 0, headers=ISOLATION if isolated else {}))
        threading.Thread(target=servers[-1].serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}/"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
