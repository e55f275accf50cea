//! The cookies of a signed-in browser.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, header};
use axum_extra::extract::cookie::{Cookie, SameSite};

use crate::settings::Http;

/// The cookies' names. The number is the version of what they hold.
pub(super) const SESSION: &str = "tfleet_session_2";
pub(super) const ATTEMPT: &str = "tfleet_attempt_1";

/// `CookieJar` would drop the whole header if another program's cookie in it were not ASCII.
pub(super) fn get(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).into_iter();
    let mut cookies = lines
        .flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())))
        .flatten();
    cookies.find(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned())
}

pub(super) fn set(http: &Http, name: &str, value: &str, life: Duration) -> (HeaderName, String) {
    let cookie = Cookie::build((name, value))
        .path("/")
        .max_age(life.try_into().unwrap_or_default())
        .http_only(true)
        .same_site(SameSite::Lax);
    let is_secure = http.public_url().is_some_and(|url| url.starts_with("https:"));
    (header::SET_COOKIE, if is_secure { format!("{cookie}; Secure") } else { cookie.to_string() })
}

pub(super) fn clear(http: &Http, name: &str) -> (HeaderName, String) {
    set(http, name, "", Duration::ZERO)
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderValue;

    use super::*;

    #[test]
    fn another_program_s_non_ascii_cookie_does_not_hide_the_session() {
        let line =
            HeaderValue::from_bytes(b"a=caf\xc3\xa9; b=\xff; tfleet_session_2=secret").unwrap();
        let headers = HeaderMap::from_iter([(header::COOKIE, line)]);
        assert_eq!(get(&headers, SESSION).as_deref(), Some("secret"));
    }

    #[test]
    fn a_cookie_is_hidden_from_scripts_and_is_secure_only_under_https() {
        let under = |url: &str| {
            let http = serde_json::from_value(serde_json::json!({"public_url": url})).unwrap();
            set(&http, SESSION, "secret", Duration::from_mins(1)).1
        };
        assert_eq!(
            under("https://tfleet.example.org"),
            "tfleet_session_2=secret; HttpOnly; SameSite=Lax; Path=/; Max-Age=60; Secure"
        );
        assert!(!under("http://localhost:8640").contains("Secure"));
    }
}
