"""What a robot stores of its mission, and how it takes the mission up again after a restart."""

from fieldswarm.core.events import Checkpoint
from fieldswarm.core.mission import OVERTIME_S, MissionState
from fieldswarm.navigation.membership import ABSENT_S, SILENT_S, parse_ground


def checkpoint_of(mission: MissionState, host_now_s: float, now_s: float) -> Checkpoint:
    membership = mission.membership
    executor = mission.executor
    alone = mission.is_alone(now_s)
    drained_s, used = mission.battery.drain
    heard = {name for name, peer, _ in membership.placed() if not membership.silent(peer)}
    return Checkpoint(
        mission.id,
        mission.identity.machine_boot,
        0.0 if mission.finished else round(host_now_s - mission.time_s, 1),
        mission.orders.all,
        mission.awaits_resume or bool(executor and executor.needs_battery and executor.resting),
        mission.finished,
        mission.home,
        tuple(membership.silent_beats()),
        tuple(sorted({*heard, *membership.awaited})),
        mission.zones.all,
        bytes(mission.reservation.spare) if alone else b"",
        last_home=mission.last_home,
        turns=mission.timetable.to_follow() if alone else mission.timetable.of_the_silent(),
        timetable=() if alone else mission.timetable.agreed,
        drain=(round(drained_s), round(used, 2)),
    )


def recall(mission: MissionState, checkpoint: Checkpoint, host_now_s: float) -> None:
    mission.orders.merge(checkpoint.orders)
    running_s = host_now_s - checkpoint.clock_offset_s
    # After so long, either the clock is wrong or someone may be handling the robot, as after a power cycle.
    is_stale = running_s > mission.end_s + OVERTIME_S and not checkpoint.finished
    crashed_only = checkpoint.machine_boot == mission.identity.machine_boot and not is_stale
    mission.awaits_resume = checkpoint.awaits_resume or not crashed_only
    mission.battery.drain = checkpoint.drain
    mission.home = checkpoint.home
    mission.last_home = checkpoint.last_home
    mission.time_s = max(mission.last_logged_s(), running_s if crashed_only and not checkpoint.finished else 0.0)
    mission.finished_at_s = mission.time_s if checkpoint.finished else None
    mission.membership.call_roll((*mission.start.robots, *checkpoint.heard_peers), ABSENT_S, SILENT_S)
    for relayed in checkpoint.silent_peers:
        mission.membership.hear_relayed(relayed)
        if relayed.robot not in checkpoint.heard_peers and (crashed_only or checkpoint.finished):
            mission.membership.awaited.pop(relayed.robot, None)
    mission.membership.remove(mission.orders.removed)
    mission.zones.merge(checkpoint.zones, mission.time_s)
    mission.reservation.set_spare(parse_ground(checkpoint.spare))
    mission.timetable.restore(tuple(dict.fromkeys([*checkpoint.timetable, *checkpoint.turns])))
    # A robot that was working alone could not have heard a `stop` anyway.
    mission.sure = checkpoint.finished or (crashed_only and mission.was_alone(checkpoint))
