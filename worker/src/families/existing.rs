//! Finds out which declared objects exist in AWS although the state lacks them.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use tfleet_schemas::{Address, Coverage};

use super::family::{Family, Listing, StackView};
use crate::error::Failure;

const CALLS_AT_ONCE: usize = 8;

/// Looks for the `wanted` objects that the state lacks, and lets the family list the `checked`
/// resources.
pub(crate) async fn find_existing(
    family: &mut dyn Family,
    view: StackView<'_>,
    wanted: impl Fn(&Address) -> bool,
    checked: &Coverage,
) -> Result<Listing, Failure> {
    let (objects, mut listing) = (view.configuration.objects(), Listing::default());
    let missing = objects.keys().filter(|address| !view.state.contains(address) && wanted(address));
    let missing: BTreeSet<_> = missing.collect();

    let roots = missing.iter().filter(|address| objects[**address].parent.is_none());
    find_each(family, view, roots.map(|it| (*it, String::new())).collect(), &mut listing).await?;

    // Nothing can belong to an object that is absent, which spares most calls.
    let parts = missing.iter().filter_map(|address| {
        Some((*address, id_of(view, &listing, objects[*address].parent.as_ref()?)?))
    });
    find_each(family, view, parts.collect(), &mut listing).await?;

    family.list(view, &missing, checked, &mut listing).await?;
    Ok(listing)
}

/// The id of an object that the state has, or that has been found.
pub(super) fn id_of(view: StackView<'_>, listing: &Listing, address: &Address) -> Option<String> {
    let found = || listing.found.get(address).map(|found| found.id.as_str());
    view.state.id_of(address).or_else(found).map(str::to_owned)
}

/// Each object comes with its parent's id.
async fn find_each(
    family: &dyn Family,
    view: StackView<'_>,
    objects: Vec<(&Address, String)>,
    listing: &mut Listing,
) -> Result<(), Failure> {
    let mut searches = Vec::new();
    for (address, parent) in objects {
        searches.push(async move {
            match family.find(view, &view.configuration.objects()[address], &parent).await {
                Err(failure) if failure.transient => Err(failure),
                outcome => Ok((address.clone(), outcome)),
            }
        });
    }
    let outcomes: Vec<_> =
        stream::iter(searches).buffer_unordered(CALLS_AT_ONCE).try_collect().await?;
    for (address, outcome) in outcomes {
        match outcome {
            Ok(found) => listing.found.extend(found.map(|found| (address, found))),
            Err(failure) => listing.unavailable.extend([(address, failure.verdict())]),
        }
    }
    Ok(())
}
