"""A run whose machine died can tell nobody, and a Prefect server would show it as Running for ever."""

import logging
from datetime import timedelta

from prefect import get_client
from prefect.client.schemas.objects import StateType
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.events.schemas.events import ResourceSpecification
from prefect.exceptions import PrefectHTTPStatusError

from livlr.flows.runs import FLOW_NAME

log = logging.getLogger(__name__)
NAME = "livlr: mark silent runs as crashed"
SILENCE = timedelta(minutes=10)
"""More than three of Prefect's heartbeats."""
HEARTBEAT = "prefect.flow-run.heartbeat"
ENDINGS = {f"prefect.flow-run.{state}" for state in ("Completed", "Failed", "Cancelled", "Crashed")}


def watch_for_silence() -> None:
    """Give the server an automation for this flow's runs, unless it has it. The user may change or disable it there."""
    trigger = EventTrigger(
        posture=Posture.Proactive,
        match=ResourceSpecification({"prefect.resource.id": "prefect.flow-run.*"}),
        match_related={"prefect.resource.role": "flow", "prefect.resource.name": FLOW_NAME},
        for_each={"prefect.resource.id"},
        after={HEARTBEAT},
        expect={HEARTBEAT, *ENDINGS},
        within=SILENCE,
    )
    crash = ChangeFlowRunState(
        name="Crashed", state=StateType.CRASHED, message="It went silent. Run it again.", force=False
    )
    try:
        with get_client(sync_client=True) as client:
            if not client.read_automations_by_name(NAME):
                client.create_automation(AutomationCore(name=NAME, trigger=trigger, actions=[crash]))
    except PrefectHTTPStatusError as error:
        log.warning("The server refused the automation that marks silent runs as crashed: %s", error)
