//! Lists unfinished multipart uploads, for which `object_store` has no call.

use millstream_core::BoxError;
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::signer::{SignedUrlOptions, Signer};
use object_store::{Error, MultipartId};
use reqwest::{Client, Method};
use serde::Deserialize;
use std::sync::LazyLock;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(30);

static CLIENT: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| Client::builder().timeout(TIMEOUT).build());

#[derive(Deserialize)]
struct Listing {
    #[serde(default, rename = "Upload")]
    uploads: Vec<Unfinished>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Unfinished {
    key: String,
    upload_id: MultipartId,
}

pub async fn list(store: AmazonS3, key: String) -> Result<Vec<MultipartId>, Error> {
    let query = SignedUrlOptions::new().with_query([("uploads", ""), ("prefix", &key)]);
    let url = store.signed_url_opts(Method::GET, &Path::default(), 10 * TIMEOUT, &query).await?;
    let listing = async {
        let client = CLIENT.as_ref().map_err(ToString::to_string)?;
        // The URL holds a signature, so it stays out of errors.
        let answer = client.get(url).send().await.and_then(reqwest::Response::error_for_status);
        let body = answer.map_err(reqwest::Error::without_url)?.text().await.map_err(reqwest::Error::without_url)?;
        Ok::<Listing, BoxError>(quick_xml::de::from_str(&body)?)
    };
    let uploads = listing.await.map_err(|source| Error::Generic { store: "S3", source })?.uploads;
    Ok(uploads.into_iter().filter(|upload| upload.key == key).map(|upload| upload.upload_id).collect())
}
