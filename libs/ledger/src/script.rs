//! The Lua scripts. Each takes one JSON argument, which the prelude decodes as `args`.

use std::sync::LazyLock;

use redis::Script;

use crate::keys::PREFIX;

macro_rules! scripts {
    ($($name:ident = $file:literal;)+) => {$(
        pub(crate) static $name: LazyLock<Script> = LazyLock::new(|| assemble(include_str!($file)));
    )+};
}

scripts! {
    ADMIT = "lua/admit.lua";
    CLAIM = "lua/claim.lua";
    CONCLUDE = "lua/conclude.lua";
    FLAG_UNSAVED = "lua/flag_unsaved.lua";
    OVERDUE = "lua/overdue.lua";
    RECALL = "lua/recall.lua";
    RECLAIM = "lua/reclaim.lua";
    RELEASE = "lua/release.lua";
    RENEW = "lua/renew.lua";
    RESERVE = "lua/reserve.lua";
    RESTORE = "lua/restore.lua";
    RULE = "lua/rule.lua";
    TIMERS = "lua/timers.lua";
}

fn assemble(body: &str) -> Script {
    Script::new(&format!("local PREFIX = '{PREFIX}'\n{}\n{body}", include_str!("lua/prelude.lua")))
}
