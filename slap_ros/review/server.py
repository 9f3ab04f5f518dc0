"""`slap review`: the page's server. It shows camera frames, so it answers only to its own user."""

import logging
import secrets
import socket
import threading
import time
from typing import Any, Literal

from flask import Blueprint, Flask, Response, abort, request, send_file
from pydantic import BaseModel, FiniteFloat, ValidationError
from werkzeug.serving import BaseWSGIServer, make_server

from slap_ros import SlapError
from slap_ros.detection.stored_settings import stored_settings
from slap_ros.review.session import GoneError, ReviewSession
from slap_ros.storage.workdir import Workdir

log = logging.getLogger(__name__)
LOOPBACK = "127.0.0.1"
REFRESH_SECONDS = 5
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'none'",
    "Cache-Control": "no-store",  # or a forgotten frame would live on in the browser
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Action(BaseModel):
    kind: Literal["look", "yes", "no", "add", "skip", "undo"]
    order: Literal["margin", "disputed"] = "margin"
    id: str = ""
    name: str | None = None  # by default, the class that was asked about
    xyxy: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] | None = None


def act(session: ReviewSession, action: Action) -> dict[str, Any]:
    if action.kind in ("look", "undo"):
        return session.state(action.order, session.undo() if action.kind == "undo" else None)
    try:
        question = session.question(action.id)
    except GoneError as error:
        return session.state(action.order) | {"error": str(error)}
    name = question.box.name if action.name is None else action.name
    if action.kind == "add":
        session.add(question, name, action.xyxy or (0, 0, 0, 0))
    elif action.kind == "skip":
        session.skip(question)
    else:
        session.answer(question, name if action.kind == "yes" else None, action.xyxy)
    return session.state(action.order, question)


def build_app(session: ReviewSession, secret: str) -> Flask:
    """Everything is under the secret path, which other users of this machine do not know."""
    app = Flask(__name__, static_folder=None)
    app.config.update(TRUSTED_HOSTS=[LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=10_000)
    page = Blueprint("page", __name__, static_folder="static", static_url_path="/static")

    @app.before_request
    def refuse_other_origins() -> None:
        if request.origin not in (None, f"http://{request.host}"):
            abort(403, "This page answers only to itself.")

    @app.after_request
    def confine(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.get("/")
    def elsewhere() -> Response:
        abort(403, "Open the whole address that `slap review` printed.")

    @page.get("/")
    def index() -> Response:
        return page.send_static_file("index.html")

    @page.get("/frame/<name>")
    def frame(name: str) -> Response:
        return send_file(session.question(name).image, "image/jpeg")

    @page.post("/act")
    def take_action() -> dict[str, Any]:
        with session.lock:
            return act(session, Action.model_validate(request.get_json()))

    for kind in (SlapError, ValidationError, OSError):
        app.register_error_handler(kind, lambda error: ({"error": str(error)}, 400))
    app.register_blueprint(page, url_prefix=f"/{secret}")
    return app


def open_server(workdir: Workdir, port: int) -> tuple[BaseWSGIServer, str]:
    """The server, not yet running, and its address."""
    if stored_settings(workdir).privacy.in_memory:
        raise SlapError(f"{workdir.root} keeps no frames to review: 'privacy.storage' is memory.")
    try:
        listener = socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise SlapError(f"Cannot listen on port {port}: {error}. Choose another --port.") from error
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    session, secret = ReviewSession(workdir), secrets.token_urlsafe(16)
    with listener:
        server = make_server(LOOPBACK, port, build_app(session, secret), True, fd=listener.fileno())
    threading.Thread(target=_keep_fresh, args=[session], daemon=True).start()
    return server, f"http://{LOOPBACK}:{server.port}/{secret}/"


def _keep_fresh(session: ReviewSession) -> None:
    while True:
        time.sleep(REFRESH_SECONDS)
        try:
            session.refresh()
        except (SlapError, OSError) as error:
            log.warning("Cannot read the work folder: %s", error)
