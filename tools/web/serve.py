"""Serve the page that `make web` builds, with the headers that let it use threads."""

import argparse
import contextlib
import functools
import socket
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

PAGE = Path(__file__).resolve().parents[2] / "build" / "page"
ISOLATION = {"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp"}
# Browsers refuse a module of another type, and Python takes its types from the system.
TYPES = {".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm"}


class Handler(SimpleHTTPRequestHandler):
    extensions_map = TYPES

    def __init__(self, *arguments: Any, extra_headers: dict[str, str], directory: str) -> None:
        self.extra_headers = extra_headers
        super().__init__(*arguments, directory=directory)

    def end_headers(self) -> None:
        for name, value in {"Cache-Control": "no-cache", **self.extra_headers}.items():
            self.send_header(name, value)
        super().end_headers()

    def handle(self) -> None:
        # A browser hangs up when the user stops a job that is still loading.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass


def make_server(
    folder: Path, port: int, lan: bool = False, headers: dict[str, str] = ISOLATION
) -> ThreadingHTTPServer:
    handler = functools.partial(Handler, extra_headers=headers, directory=str(folder))
    return ThreadingHTTPServer(("0.0.0.0" if lan else "127.0.0.1", port), handler)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="default: 8000; 0 takes a free one")
    parser.add_argument("--lan", action="store_true", help="let every device on the local network open it")
    args = parser.parse_args()
    if not (PAGE / "index.html").exists():
        parser.exit(1, f"{PAGE} has no page. Run `make web` first\n")
    try:
        server = make_server(PAGE, args.port, args.lan)
    except (OSError, OverflowError) as error:
        parser.exit(1, f"cannot listen on port {args.port}: {error}. Choose another with PORT=\n")
    print(f"The page is at http://127.0.0.1:{server.server_port}/ until you press Ctrl-C", flush=True)
    if args.lan:
        name = socket.gethostname().partition(".")[0]
        print(
            f"On a phone, open http://{name}.local:{server.server_port}/, or use this machine's address",
            flush=True,
        )
    with server, contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    main()
