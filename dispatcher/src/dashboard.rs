//! The dashboard's files, served from inside the binary. They hold no data, so they need no
//! authentication: the page gets all data from the API, as the signed-in user.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use tfleet_schemas::Digest;

/// Forbids other origins, inline code, framing, and every API that parses a string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! assets {
    ($($name:literal),+ $(,)?) => {
        &[$(Asset { name: $name, text: include_str!(concat!("../assets/", $name)) }),+]
    };
}

const ASSETS: &[Asset] = assets![
    "app.js",
    "icon.svg",
    "index.html",
    "lib/api.js",
    "lib/dom.js",
    "lib/fleet.js",
    "lib/format.js",
    "lib/keys.js",
    "lib/live.js",
    "lib/page.js",
    "lib/permissions.js",
    "lib/scroll.js",
    "lib/states.js",
    "lib/theme.js",
    "pages/change.js",
    "pages/changes.js",
    "pages/history.js",
    "pages/no-role.js",
    "pages/overview.js",
    "pages/plan.js",
    "pages/resource.js",
    "pages/run.js",
    "pages/sign-in.js",
    "pages/stack.js",
    "pages/stacks.js",
    "pages/workers.js",
    "parts/actions.js",
    "parts/basics.js",
    "parts/changes.js",
    "parts/charts.js",
    "parts/decision.js",
    "parts/filters.js",
    "parts/graph.js",
    "parts/hits.js",
    "parts/log.js",
    "parts/message.js",
    "parts/outages.js",
    "parts/pager.js",
    "parts/pauses.js",
    "parts/report.js",
    "parts/rollout.js",
    "parts/undo.js",
    "style.css",
];

struct Asset {
    name: &'static str,
    text: &'static str,
}

pub(crate) fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    ASSETS.iter().fold(Router::new(), |router, asset| {
        let tag = format!("\"{}\"", Digest::of_bytes(asset.text.as_bytes()).as_str());
        router.route(&asset.path(), get(async move |asked: HeaderMap| asset.answer(&asked, &tag)))
    })
}

/// The page that says why a sign-in has failed. It is served under `/auth/`.
pub(crate) fn sign_in_failure(why: &str) -> Response {
    let text = why.replace('&', "&amp;").replace('<', "&lt;");
    let page = include_str!("../assets/sign-in-failure.html").replace("{why}", &text);
    ([(CONTENT_SECURITY_POLICY, POLICY)], Html(page)).into_response()
}

impl Asset {
    fn path(&self) -> String {
        match self.name {
            "index.html" => "/".to_owned(),
            name => format!("/assets/{name}"),
        }
    }

    fn media_type(&self) -> &'static str {
        match self.name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        }
    }

    /// `no-cache` makes a browser revalidate at each visit, so it never runs an old version's
    /// scripts.
    fn answer(&self, asked: &HeaderMap, tag: &str) -> Response {
        let headers = [
            (CONTENT_TYPE, self.media_type()),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (REFERRER_POLICY, "same-origin"),
            (CACHE_CONTROL, "no-cache"),
            (ETAG, tag),
        ];
        let known = asked.get(IF_NONE_MATCH).and_then(|tags| tags.to_str().ok());
        if known.is_some_and(|tags| tags.contains(tag)) {
            (StatusCode::NOT_MODIFIED, headers).into_response()
        } else {
            (headers, self.text).into_response()
        }
    }
}
