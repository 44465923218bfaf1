//! Steering by files: anybody who can write to the store leaves one, and the driver takes it.
//!
//! A file's name starts with the writer that it is meant for, so a later run never acts on it.

use tunery_core::request::Request;

use crate::disk::{TEMPORARY, unique_token};
use crate::error::{Result, StoreError};
use crate::lease::Holder;
use crate::place::{Place, REQUESTS};

pub(crate) fn leave(place: &Place, request: &Request) -> Result {
    let not_running = || StoreError::NotRunning(place.location.to_string());
    let writer = Holder::of(place)?.ok_or_else(not_running)?.writer;
    let bytes = serde_json::to_vec(request).map_err(|it| StoreError::Invalid(it.to_string()))?;
    let name = format!("{writer}.{}.json", unique_token());
    place.write(
        &format!("{REQUESTS}/{}", crate::place::confined(&name)?),
        bytes,
    )
}

/// Removes every request, oldest first, and shows `each` those for `writer`, or what is wrong with
/// them.
pub(crate) fn take(
    place: &Place,
    writer: &str,
    mut each: impl FnMut(Result<Request, String>),
) -> Result {
    for name in place.names(REQUESTS)? {
        if name.starts_with(TEMPORARY) {
            continue;
        }
        let key = format!("{REQUESTS}/{name}");
        let is_mine = name.split('.').next() == Some(writer);
        let bytes = if is_mine { place.read(&key)? } else { None };
        place.delete(&key)?;
        if let Some(bytes) = bytes {
            let unreadable = |error| format!("the request {name} was ignored: {error}");
            each(serde_json::from_slice(&bytes).map_err(unreadable));
        }
    }
    Ok(())
}
