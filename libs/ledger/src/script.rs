//! The Lua scripts. Each takes one JSON argument, which the prelude decodes as `args`.

use std::sync::LazyLock;

use redis::Script;

use crate::keys::PREFIX;

const PRELUDE: &str = include_str!("lua/prelude.lua");
const CHECKS: &str = include_str!("lua/shared/checks.lua");
const DESIRED: &str = include_str!("lua/shared/desired.lua");
const ENDS: &str = include_str!("lua/shared/ends.lua");
const RESULTS: &str = include_str!("lua/shared/results.lua");

macro_rules! scripts {
    ($($name:ident = $file:literal $(+ $shared:ident)*;)+) => {$(
        pub(crate) static $name: LazyLock<Script> =
            LazyLock::new(|| assemble(&[PRELUDE, $($shared,)* include_str!($file)]));
    )+};
}

scripts! {
    ACKNOWLEDGE = "lua/acknowledge.lua" + RESULTS;
    ADD_TO_HISTORY = "lua/add_to_history.lua";
    ADMIT = "lua/admit.lua" + RESULTS + DESIRED;
    ADVANCE_ROLLOUT = "lua/advance_rollout.lua" + RESULTS + DESIRED;
    CANCEL = "lua/cancel.lua" + RESULTS + ENDS;
    CLAIM = "lua/claim.lua" + RESULTS + ENDS;
    COMPLETE = "lua/complete.lua" + RESULTS + DESIRED + ENDS;
    DECIDE_PLAN = "lua/decide_plan.lua" + ENDS;
    DISPATCH = "lua/dispatch.lua" + RESULTS;
    DRIFT_TIMER = "lua/drift_timer.lua" + DESIRED;
    FAIL_WAITERS = "lua/fail_waiters.lua" + RESULTS;
    FIND_EVENT = "lua/find_event.lua";
    FLAG_UNSAVED = "lua/flag_unsaved.lua";
    LOAD = "lua/load.lua";
    LOG = "lua/log.lua";
    LOSE_RUN = "lua/lose_run.lua" + ENDS;
    OVERDUE = "lua/overdue.lua";
    OVERRIDE_FREEZE = "lua/override_freeze.lua";
    PAUSE = "lua/pause.lua";
    READY = "lua/ready.lua" + CHECKS;
    RECLAIM = "lua/reclaim.lua" + ENDS;
    RENEW = "lua/renew.lua";
    REQUEST_CHECK = "lua/request_check.lua" + RESULTS + CHECKS;
    RESERVE = "lua/reserve.lua";
    RESTORE = "lua/restore.lua" + DESIRED;
    RESUME = "lua/resume.lua";
    TIMERS = "lua/timers.lua";
    WEBHOOK_LOCK = "lua/webhook_lock.lua";
    WORKERS = "lua/workers.lua";
}

fn assemble(parts: &[&str]) -> Script {
    Script::new(&format!("local PREFIX = '{PREFIX}'\n{}", parts.join("\n")))
}
