"""Views that stay consistent with their controls, however quickly those change.

    a control changes → live_view.js assigns a request id and marks the view's outputs as stale
                      → `_handle_request` replaces the view's job, unless its inputs are the same
                      → `_stream_updates` watches the latest job, until there is a later request

Only `_stream_updates` writes to a view, and a browser tab runs one call of it at a time, so writes
are never reordered. Each write acknowledges a request id, and clears the stale mark only if that
id is still the latest.

A job belongs to the session, not to the connection. A reloaded page restores its controls and
repeats its requests, and so finds the same jobs, running or finished.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import gradio as gr
from gradio.components import Component

from restorelab.errors import RestoreLabError
from restorelab.ui.app_state import AppState
from restorelab.ui.gradio_internals import ensure_element_id
from restorelab.ui.jobs import Job, JobSteps, NoResult, Updates, notify_watchers
from restorelab.ui.sessions import Session, ViewRequest, ViewState
from restorelab.ui.uploads import touch_files

PRIVATE_EVENT: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}
FALLBACK_MESSAGE = "The earlier result is still shown, with its settings."


class NothingToShow(NoResult):
    """Clears the view. The message tells the user what to do."""


class DependencyPending(NoResult):
    """Leaves the view marked as stale, until a view that it depends on has finished."""


class ViewResult[T](NamedTuple):
    """The state of a view's latest request, as passed to the views that depend on it."""

    value: T | None = None
    is_pending: bool = False
    error: str = ""


class LiveView:
    def __init__(
        self,
        app: AppState,
        render: Callable[..., JobSteps[Any]],
        controls: Sequence[Component],
        outputs: Sequence[Any] = (),
        *,
        dependencies: Sequence["LiveView"] = (),
        status: Component | None = None,
        empty_updates: Updates | None = None,
        result_output: Component | None = None,
        render_idle: Callable[..., Updates] | None = None,
        tab: gr.Tab | None = None,
        start_button: gr.Button | None = None,
        stop_button: gr.Button | None = None,
        context_function: str = "",
        uses_storage: bool = False,
    ) -> None:
        """Keep `outputs` and `status` up to date with `controls`.

        Args:
            render: Receives the `ViewResult` of each of `dependencies`, then the controls' values.
                It yields updates, and may return a value for the views that depend on this one.
            status: Shows the message of an exception from `render`.
            empty_updates: Applied when `render` raises.
            result_output: A job that updated it stays visible if a later one fails or is stopped.
                The controls then roll back to that job's values, which `start_button` undoes.
                Such a view cannot have `dependencies`.
            render_idle: If given, `render` runs only after `start_button`. Until then the view
                shows `render_idle(was_stopped, storage, ...)`, and `render` gets `storage` first.
            tab: The view sends no request until this tab is opened.
            context_function: The name of a browser function in `lab`. `render` gets `storage` and
                that function's value first. A change in the value does not cause a request.
            uses_storage: `render` gets `storage` first, a dictionary kept between a session's jobs.
        """
        self._app = app
        self._render = render
        self._render_idle = render_idle
        self._controls = controls
        self._dependencies = dependencies
        self._status = status
        self._empty_updates = empty_updates or {}
        self._result_output = result_output
        self._context_function = context_function
        self._uses_storage = uses_storage
        self._request = gr.Textbox(visible=False)  # Written by the browser.
        self._ack = gr.Textbox(visible=False)  # Written by the server, for the browser.
        self._revision = gr.Textbox(visible=False)  # Written by the server, for dependent views.
        self._rollback = gr.Textbox(visible=False)  # Written by the server, for the controls.

        outputs = [*outputs, status] if status else outputs
        self._triggers = [*controls, *(view._revision for view in dependencies)]
        config = {
            "name": ensure_element_id(self._request),
            "outputIds": [ensure_element_id(c) for c in outputs if isinstance(c, Component)],
            "statusId": status and ensure_element_id(status),
            "startId": start_button and ensure_element_id(start_button),
            "stopId": stop_button and ensure_element_id(stop_button),
            "isLazy": tab is not None,
            "contextFunction": context_function,
        }
        self._js_view = f"lab.getView({json.dumps(config)})"
        app.views.append(self)
        self._request_on([trigger.change for trigger in self._triggers], "change")  # type: ignore[attr-defined]
        if tab:
            self._request_on([tab.select], "open")
        if stop_button:
            self._request_on([stop_button.click], "stop")
        if start_button and result_output:
            function = f"() => {self._js_view}.rejectedValues"
            self.assign_controls_on(start_button.click, function, action="start")
        elif start_button:
            self._request_on([start_button.click], "start")
        if result_output:
            function = f"{self._js_view}.getRollbackValues"
            self.assign_controls_on(self._rollback.change, function, [self._rollback])
        add_browser_listener([self._ack.change], f"{self._js_view}.handleAck", [self._ack])

        options: dict[str, Any] = {"trigger_mode": "always_last", **PRIVATE_EVENT}
        request_event = self._request.change(
            self._handle_request,
            [self._request, *controls],
            preprocess=False,
            queue=False,
            **options,
        )
        stream_outputs = [self._revision, self._ack, self._rollback, *outputs]
        stream_event = request_event.success(
            self._stream_updates, self._request, stream_outputs, **options
        )
        for event in (request_event, stream_event):
            event.failure(None, js=f"() => {self._js_view}.handleFailure()", **PRIVATE_EVENT)

    def assign_controls_on(
        self, event: Any, function: str, inputs: Sequence[Component] = (), action: str = "change"
    ) -> None:
        """On `event`, set all the controls in the browser, and then send at most one request.

        The JavaScript `function` receives the values of `inputs`, then those of the controls. It
        returns a new value for each control, or null to keep them.
        """
        view = self._js_view
        controls = list(self._controls)
        options: dict[str, Any] = {"trigger_mode": "multiple", **PRIVATE_EVENT}
        begin = f"(...values) => {view}.beginAssignment(({function})(...values), {len(controls)})"
        end = f"(...values) => {view}.endAssignment('{action}', values)"
        assignment = event(None, [*inputs, *controls], controls, js=begin, **options)
        assignment.then(None, self._triggers, self._request, js=end, **options)

    def _request_on(self, events: Sequence[Any], action: str) -> None:
        add_browser_listener(events, self._make_request_js(action), self._triggers, [self._request])

    def _make_request_js(self, action: str) -> str:
        return f"(...values) => {self._js_view}.createRequest('{action}', values)"

    def _handle_request(self, request: str, *raw_values: Any) -> None:
        session_token, request_id, action, context = json.loads(request)
        values = tuple(map(_parse_value, self._controls, raw_values))
        session = self._app.sessions.get_or_create(session_token)
        with session.lock:
            state = session.views[self]
            if request_id > state.request.request_id:
                inputs = (*(view._get_result(session) for view in self._dependencies), *values)
                job = state.request.job
                if not (job and job.inputs == inputs and _can_reuse(job, action)):
                    self._cancel_job(state)
                    job = self._create_job(state, action, inputs, context)
                state.request = ViewRequest(request_id, job)
        notify_watchers()

    def _cancel_job(self, state: ViewState) -> None:
        if job := state.request.job:
            job.cancel()
            if isinstance(job.error, NothingToShow):
                state.fallback_job = None
            elif self._result_output in job.updates:
                state.fallback_job = job

    def _create_job(
        self, state: ViewState, action: str, inputs: tuple[Any, ...], context: object
    ) -> Job:
        arguments = inputs
        if self._context_function:
            arguments = (state.storage, context, *inputs)
        elif self._render_idle or self._uses_storage:
            arguments = (state.storage, *inputs)
        job = Job(self._render(*arguments), inputs)
        if self._render_idle and action != "start":
            try:
                job.updates = self._render_idle(action == "stop", *arguments)
                job.finish()
            except RestoreLabError as error:
                job.finish(error)
        elif action == "stop":
            job.cancel()
        else:
            self._app.submit_job(job)
        return job

    def _get_result(self, session: Session) -> ViewResult[Any]:
        state = session.views[self]
        if not (job := state.request.job):
            return ViewResult()
        if not job.done or isinstance(job.error, DependencyPending):
            return ViewResult(is_pending=True)
        visible_job = _get_fallback_job(state, job) or job
        return ViewResult(visible_job.result, error=str(job.error or ""))

    def _stream_updates(self, request_json: str) -> Iterator[Updates]:
        session = self._app.sessions.get_or_create(json.loads(request_json)[0])
        with session.lock:
            state = session.views[self]
        request = state.request
        if not (job := request.job):
            raise gr.Error("The session has expired.", print_exception=False)
        sent: Updates = {}
        for updates, done, queue_message in job.watch_status(lambda: state.request is request):
            if done and job.error:
                updates = self._render_error(state, request.request_id, job, job.error)
                done = not isinstance(job.error, DependencyPending)
            ack = {
                "requestId": request.request_id,
                "updatedIds": sorted(map(ensure_element_id, updates)),
                "done": done,
                "queueMessage": queue_message,
                "hasError": done and isinstance(job.error, RestoreLabError),
            }
            updates = updates | {self._revision: f"{request.request_id} {done}"}
            unsent = {c: v for c, v in updates.items() if c not in sent or sent[c] != v}
            sent = updates
            # Gradio pops "value" from the update dictionaries that it receives.
            copies = {c: dict(v) if isinstance(v, dict) else v for c, v in unsent.items()}
            yield copies | {self._ack: json.dumps(ack)}

    def _render_error(
        self, state: ViewState, request_id: int, job: Job, error: Exception
    ) -> Updates:
        updates = {} if isinstance(error, DependencyPending) else self._empty_updates
        message = str(error)
        if fallback_job := _get_fallback_job(state, job):
            values = list(map(_serialize_value, self._controls, fallback_job.inputs))
            rollback = json.dumps({"requestId": request_id, "values": values})
            updates = updates | fallback_job.updates | {self._rollback: rollback}
            message = f"{message} {FALLBACK_MESSAGE}"
        return updates | ({self._status: message} if self._status else {})


def _can_reuse(job: Job, action: str) -> bool:
    """Return whether `job`, which has the request's inputs, also satisfies its `action`."""
    if action == "start":
        return not job.done
    return job.done if action == "stop" else touch_files(job.updates) or not job.done


def _get_fallback_job(state: ViewState, job: Job) -> Job | None:
    fallback_job = state.fallback_job if isinstance(job.error, RestoreLabError) else None
    return fallback_job if fallback_job and touch_files(fallback_job.updates) else None


def _parse_value(control: Component, raw_value: Any) -> Any:
    if isinstance(control, gr.Slider):  # Its number box may hold anything until it loses focus.
        number = raw_value if isinstance(raw_value, int | float) else 0
        return min(max(number, control.minimum), control.maximum)
    return json.loads(raw_value) if isinstance(control, gr.HTML) else control.preprocess(raw_value)


def _serialize_value(control: Component, value: Any) -> Any:
    """Invert `_parse_value`."""
    return json.dumps(value, separators=(",", ":")) if isinstance(control, gr.HTML) else value


def enable_session_restore(page: gr.Blocks, app: AppState, tabs: Sequence[gr.Tab]) -> None:
    """Make the browser keep the controls' values and the open tab over a reload. Call it once."""
    controls = list(dict.fromkeys(c for view in app.views for c in view._controls))
    # Values stored by another version of the page may not fit this one.
    schema = repr([(ensure_element_id(c), c.label, getattr(c, "choices", None)) for c in controls])
    version = hashlib.sha256(schema.encode()).hexdigest()[:12]
    arguments = f"'{version}', {app.sessions.heartbeat_seconds}, {len(controls)}"
    load_event = page.load(
        None, None, controls, js=f"() => lab.session.start({arguments})", **PRIVATE_EVENT
    )
    defaults = {ensure_element_id(c): c.value for c in controls if isinstance(c, gr.Slider)}
    page.load(None, js=f"() => lab.setSliderDefaults({json.dumps(defaults)})", **PRIVATE_EVENT)
    # A request with only some of the values restored would cancel the running job.
    ready_event = load_event.then(None, js="() => lab.session.markReady()", **PRIVATE_EVENT)
    for view in app.views:
        script = view._make_request_js("load")
        ready_event.then(None, view._triggers, view._request, js=script, **PRIVATE_EVENT)
    add_browser_listener([c.change for c in controls], "lab.session.saveValues", controls)  # type: ignore[attr-defined]
    for tab in tabs:
        script = f"() => lab.storage.set('tab', '{ensure_element_id(tab)}')"
        add_browser_listener([tab.select], script, [])


def enable_keepalive() -> None:
    """Send an empty event while a view waits for updates. Call it once.

    If an event is queued while Gradio's stream is closing, only the next event opens another.
    """
    keepalive = gr.Number(visible=False)
    add_browser_listener([gr.Timer(1).tick], "lab.getKeepalive", [], [keepalive])
    keepalive.change(lambda: None, trigger_mode="multiple", **PRIVATE_EVENT)


def add_browser_listener(
    events: Sequence[Any], function: str, inputs: Sequence[Any], outputs: Sequence[Any] = ()
) -> None:
    """Run the JavaScript `function` on `events`, without a request to the server.

    Controls that change other controls use this, since a response could overwrite later input.
    """
    script = f"(...values) => ({function})(...values)"
    gr.on(events, None, inputs, outputs, js=script, trigger_mode="multiple", **PRIVATE_EVENT)
