//! The storage by itself.

use crate::server::{Seaweed, folder_at};
use crate::services::proxy::losing_answers;
use crate::services::{PASSWORD, assert_says, free_port};
use millstream::connectors::s3;
use millstream::prelude::*;
use millstream::runtime::checkpoint::Storage;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::Ordering;
use std::time::Duration;

fn read(storage: &dyn Storage, name: &str) -> Result<Vec<u8>, ErrorKind> {
    let mut bytes = Vec::new();
    storage.open(name).and_then(|mut file| file.read_to_end(&mut bytes)).map(|_| bytes).map_err(|error| error.kind())
}

#[test]
fn a_bucket_obeys_the_contract_of_a_storage() {
    let server = Seaweed::new();
    let open = |address| folder_at(server.port(), address).open().unwrap();
    let storage = open("s3://jobs/a b/é/");
    assert!(storage.list().unwrap().is_empty());
    storage.publish("a", b"first").unwrap();
    for bytes in [b"first", b"other"] {
        assert_eq!(storage.publish("a", bytes).unwrap_err().kind(), ErrorKind::AlreadyExists);
    }
    for length in [0, 9, 8 << 20, (8 << 20) + 1000] {
        let (bytes, mut upload) = (Vec::from_iter((0..251).cycle().take(length)), storage.create("b").unwrap());
        upload.write_all(&bytes).and_then(|()| upload.finish()).unwrap();
        assert!(read(&*storage, "b") == Ok(bytes), "{length} bytes");
    }
    storage.folder("inner").publish("c", b"").unwrap();
    open("s3://jobs/a b/é-sibling").publish("d", b"").unwrap();
    storage.delete("b").and_then(|()| storage.delete("b")).unwrap();
    assert_eq!((storage.list().unwrap(), read(&*storage, "b")), (vec!["a".into()], Err(ErrorKind::NotFound)));
    assert_eq!(open("s3://jobs/a b/é/inner").list().unwrap(), ["c"]);

    for name in ["x", "y", "z"] {
        let race = |racer: u8| storage.publish(name, &[racer]).ok().map(|()| racer);
        let winners = std::thread::scope(|scope| {
            let racers = Vec::from_iter((0..8).map(|racer| scope.spawn(move || race(racer))));
            racers.into_iter().filter_map(|racer| racer.join().unwrap()).collect()
        });
        assert_eq!(read(&*storage, name), Ok(winners));
    }

    let (port, writes) = losing_answers(server.port(), b"PUT /jobs/lossy/");
    let lossy = folder_at(port, "s3://jobs/lossy").open().unwrap();
    ["a", "b", "c"].into_iter().for_each(|name| lossy.publish(name, b"once").unwrap());
    assert!(writes.load(Ordering::SeqCst) >= 6);

    let stranger = folder_at(server.port(), "s3://jobs/a").setting("secret_access_key", format!("{PASSWORD}!"));
    assert_says(format!("{stranger:?}"), "secret_access_key");
    for (storage, kind, cause) in [
        (stranger.open().unwrap(), ErrorKind::PermissionDenied, "SignatureDoesNotMatch"),
        (open("s3://missing/a"), ErrorKind::NotADirectory, "NoSuchBucket"),
    ] {
        let error = storage.list().unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert_says(error, cause);
    }
}

/// A store that gives each request the status that `answer` chooses by its first line.
fn mock_store(mut answer: impl FnMut(&str) -> u16 + Send + 'static) -> s3::Folder {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = folder_at(listener.local_addr().unwrap().port(), "s3://jobs/a").retry_for(Span::ZERO);
    std::thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            let mut request = BufReader::new(&client);
            let head = request.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head = Vec::from_iter(head);
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let _ = std::io::copy(&mut request.take(length.unwrap_or(0)), &mut std::io::sink());
            let status = answer(&head[0]);
            let _ =
                write!(&client, "HTTP/1.1 {status} -\r\nETag: \"1\"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        }
    });
    folder
}

#[test]
fn a_store_that_would_overwrite_a_manifest_is_refused() {
    assert_says(mock_store(|_| 200).open().unwrap().publish("a", b"").unwrap_err(), "ignores `If-None-Match`");
}

#[test]
fn a_store_needs_no_bulk_delete() {
    let store = mock_store(|request| if request.starts_with("DELETE /jobs/a/b ") { 204 } else { 501 });
    store.open().unwrap().delete("b").unwrap();
}

#[test]
fn a_large_manifest_gets_more_time_than_a_small_one() {
    let mut statuses = [200, 412].into_iter();
    let slow = mock_store(move |_| {
        let status = statuses.next().unwrap_or(200);
        // The client's timeout runs on the real clock.
        std::thread::sleep(Duration::from_millis(if status == 200 { 1200 } else { 0 }));
        status
    });
    let storage = slow.setting("timeout", "1s").open().unwrap();
    storage.publish("large", &vec![0; 80 << 20]).unwrap();
    assert_says(storage.publish("small", b"").unwrap_err(), "timed out");
}

#[test]
fn a_store_that_is_away_is_an_error_even_inside_a_runtime() {
    let storage = folder_at(free_port(), "s3://jobs/a").retry_for(millis(100)).open().unwrap();
    let error = tokio::runtime::Runtime::new().unwrap().block_on(async move { storage.list().unwrap_err() });
    assert_says(error, "gave up after trying for 100ms");
}
