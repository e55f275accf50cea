//! The public keys to which passwords are encrypted. No message here quotes the key, since what
//! was pasted may be a secret one.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use pgp::armor::Dearmor;
use pgp::composed::{Deserializable, SignedPublicKey};
use pgp::packet::{Signature, SignatureType};
use pgp::types::{KeyDetails, PublicParams, Tag};
use schemars::JsonSchema;
use serde::Serialize;

use crate::Moment;
use crate::resource::reader::Node;

/// Twenty times an RSA key of 4,096 bits, which leaves room for other people's signatures.
const MAX_TEXT_BYTES: usize = 64 << 10;
const MALFORMED: &str = "this is not a PGP public key: use the output of `gpg --export --armor`";

/// A PGP public key, armoured or in base64.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct PgpKey(String);

impl PgpKey {
    /// The binary key in base64, which is how the provider takes it.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn read(node: &Node) -> Option<Self> {
        let checked = node.checked_text(|text| {
            if text.len() > MAX_TEXT_BYTES {
                let advice = "export it with `--export-options export-minimal`";
                return Err(format!("the key has more than {MAX_TEXT_BYTES} bytes: {advice}"));
            }
            let bytes = decode(text).ok_or(MALFORMED)?;
            node.now().map_or(Ok(()), |now| check(&bytes, now))?;
            Ok(BASE64_STANDARD.encode(bytes))
        });
        checked.map(Self)
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    if text.trim_start().starts_with("-----") {
        let lines: String = text.trim().lines().flat_map(|line| [line.trim(), "\n"]).collect();
        let mut bytes = Vec::new();
        return Dearmor::new(lines.as_bytes()).read_to_end(&mut bytes).ok().map(|_| bytes);
    }
    let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok()?;
    match str::from_utf8(&bytes) {
        Ok(armoured) if armoured.starts_with("-----") => decode(armoured),
        _ => Some(bytes),
    }
}

fn check(bytes: &[u8], now: Moment) -> Result<(), String> {
    // The first byte of a packet gives its type, in one of two layouts.
    if let Some(0xc5 | 0x94..=0x97) = bytes.first() {
        return Err(
            "this is a secret key: give the public one, and treat this one as exposed".to_owned()
        );
    }
    let key = SignedPublicKey::from_bytes(bytes).map_err(|_| MALFORMED)?;
    let (primary, details) = (&key.primary_key, &key.details);
    if !details.revocation_signatures.is_empty() {
        return Err("the key has been revoked".to_owned());
    }

    // The provider encrypts to Brainpool keys, whose signatures the library cannot verify.
    let can_verify =
        !matches!(primary.public_params(), PublicParams::ECDSA(it) if !it.is_supported());
    let is_own = |signature: &Signature, is_verified: bool| {
        is_verified
            || (!can_verify && signature.issuer_key_id().contains(&&primary.legacy_key_id()))
    };
    let certifications = details.users.iter().flat_map(|user| {
        let own = |signature: &&Signature| {
            signature.typ() != Some(SignatureType::CertRevocation)
                && is_own(
                    signature,
                    signature.verify_certification(primary, Tag::UserId, &user.id).is_ok(),
                )
        };
        user.signatures.iter().filter(own)
    });
    let certification = newest(certifications).ok_or(MALFORMED)?;
    check_expiry(primary, certification, now)?;

    let mut candidates = vec![(encrypts(primary, certification), Ok(()))];
    for subkey in &key.public_subkeys {
        let own =
            |it: &&Signature| is_own(it, it.verify_subkey_binding(primary, &subkey.key).is_ok());
        // If the subkey is revoked, `newest` returns the revocation, which has no key flags.
        if let Some(binding) = newest(subkey.signatures.iter().filter(own)) {
            candidates
                .push((encrypts(&subkey.key, binding), check_expiry(&subkey.key, binding, now)));
        }
    }
    let best =
        candidates.into_iter().filter(|(encrypts, _)| *encrypts).map(|(_, fresh)| fresh).min();
    best.unwrap_or_else(|| Err("the key cannot encrypt: add an encryption subkey".to_owned()))
}

fn newest<'a>(signatures: impl Iterator<Item = &'a Signature>) -> Option<&'a Signature> {
    signatures.max_by_key(|signature| {
        (
            signature.typ() == Some(SignatureType::SubkeyRevocation),
            signature.created().map(|at| at.as_secs()),
        )
    })
}

fn encrypts(key: &impl KeyDetails, signature: &Signature) -> bool {
    key.algorithm().can_encrypt() && signature.key_flags().encrypt_comms()
}

fn check_expiry(key: &impl KeyDetails, signature: &Signature, now: Moment) -> Result<(), String> {
    let life =
        signature.key_expiration_time().and_then(|life| life.as_secs()).filter(|life| *life > 0);
    let end = life.and_then(|life| {
        Timestamp::from_second(i64::from(key.created_at().as_secs()) + i64::from(life)).ok()
    });
    match end {
        Some(end) if end <= now.0 => Err(format!("the key expired at {end}")),
        _ => Ok(()),
    }
}
