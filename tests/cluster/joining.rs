//! How processes find each other, and whom they turn away.

use crate::services::process::JobProcess;
use crate::services::{assert_says, free_port, until};
use crate::{Site, all_end, await_words, loopback_hosts};
use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

impl Site {
    /// Makes an authority called `name`.
    pub fn authority(&self, name: &str) {
        self.certificate(name, "");
    }

    /// Makes a certificate for an IP address, and gives the flags that use it and trust the authority `ca`.
    pub fn identity(&self, name: &str, address: &str, signer: &str) -> String {
        let extensions = format!("-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{address}");
        self.certificate(name, &format!("-CA {signer}.crt -CAkey {signer}.key {extensions}"));
        let at = self.folder.path().display();
        format!("--tls-cert {at}/{name}.crt --tls-key {at}/{name}.key --tls-ca {at}/ca.crt")
    }

    fn certificate(&self, name: &str, more: &str) {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
        let arguments = format!("req -x509 {key} -subj /CN={name} -keyout {name}.key -out {name}.crt {more}");
        let made = Command::new("openssl").args(arguments.split_whitespace()).current_dir(&self.folder).output();
        assert!(made.as_ref().is_ok_and(|made| made.status.success()), "{made:?}");
    }
}

#[test]
fn processes_start_in_any_order_and_one_may_start_again_while_the_others_wait() {
    let (site, hosts) = (Site::new("routes"), loopback_hosts(3));
    let last = site.member(&hosts, 2, "");
    await_words(&last, &format!("for 5m in all, for process 0 ({}): Connection refused", hosts[0]));
    await_words(&site.member(&hosts, 0, ""), &format!("in all, for process 1 ({})", hosts[1]));
    all_end([last, site.member(&hosts, 1, ""), site.member(&hosts, 0, "")], 0, "");
    site.assert_exact();
}

#[test]
fn waiting_ends_at_the_timeout_or_at_a_signal() {
    let (site, hosts) = (Site::new("routes"), loopback_hosts(2));
    let whom = format!("waiting for process 1 ({})", hosts[1]);
    site.member(&hosts, 0, "--join-timeout 200ms").ends(1, &format!("gave up after 200ms (--join-timeout) {whom}"));
    let waiting = site.member(&hosts, 0, &site.checkpointing());
    await_words(&waiting, "waiting");
    waiting.signal("TERM");
    waiting.ends(1, &format!("stopped while {whom}"));
}

#[test]
fn stray_connections_are_turned_away_before_and_after_the_start() {
    let (site, hosts) = (Site::new("visits"), loopback_hosts(2));
    let mut first = site.member(&hosts, 0, &site.slowly());
    until("the listener", || TcpStream::connect(&hosts[0]).is_ok());
    await_words(&first, "turned away a connection from 127.0.0.1: it hung up without a greeting");
    let silent = Vec::from_iter((0..80).map(|_| TcpStream::connect(&hosts[0]).unwrap()));
    let second = site.member(&hosts, 1, &site.slowly());
    site.await_checkpoints(&mut first, 1);
    for (bytes, why) in [
        (&b"GET /metrics HTTP/1.1\r\n\r\n"[..], "it does not speak millstream's protocol"),
        (b"millstream/1\xff\xff\xff\xff", "it announced a frame of 4294967295 bytes, and the limit is 4096"),
        (b"millstream/1\x01\0\0\0?", "its greeting cannot be read"),
    ] {
        TcpStream::connect(&hosts[0]).unwrap().write_all(bytes).unwrap();
        await_words(&first, why);
    }
    let twin = site.member(&hosts, 1, &format!("{} --cluster-listen 127.0.0.1:{}", site.slowly(), free_port()));
    await_words(&twin, "it turned this process away: the job is already running");
    site.await_checkpoints(&mut first, 2);
    drop((silent, twin));
    first.signal("TERM");
    all_end([first, second], 0, "stopped with a savepoint");
}

#[test]
fn a_peer_with_another_plan_build_or_flags_is_turned_away_and_the_right_one_is_awaited() {
    let (site, hosts) = (Site::new("routes"), loopback_hosts(2));
    let first = site.member(&hosts, 0, "");
    let turned_away = |wrong: JobProcess, why| [&first, &wrong].map(|process| await_words(process, why));
    turned_away(Site::new("visits").member(&hosts, 1, ""), "different plans");
    turned_away(site.member(&hosts, 1, &site.checkpointing()), "--checkpoint-dir is");
    turned_away(site.member(&[&hosts[..], &loopback_hosts(1)].concat(), 1, ""), "different --hosts");

    // Another process writes the copy, since a file that a thread here has open could not be run.
    let (own, other) = (std::env::current_exe().unwrap(), site.path("other-build"));
    assert!(Command::new("sh").args(["-c", "cp $0 $1 && echo >> $1"]).args([&own, &other]).status().unwrap().success());
    let flags = format!("--hosts {} --host-index 1", hosts.join(","));
    turned_away(JobProcess::start_as(Command::new(other), &site.target(), &flags, &[]), "different builds");

    all_end([site.member(&hosts, 1, ""), first], 0, "");
    site.assert_exact();
}

#[test]
fn only_a_certificate_of_the_authority_for_the_right_host_gets_in() {
    let (site, hosts) = (Site::new("routes"), loopback_hosts(2));
    ["ca", "other"].into_iter().for_each(|name| site.authority(name));
    let first = site.member(&hosts, 0, &site.identity("first", "127.0.0.1", "ca"));
    let turned_away = |hosts: &[String], flags: &str, why: &str, told: &str| {
        let wrong = site.member(hosts, 1, flags);
        await_words(&first, &format!("turned away a connection from 127.0.0.1: {why}"));
        await_words(&wrong, told);
    };
    turned_away(&hosts, "", "it does not use TLS", "it uses TLS, and this process has no certificates");
    let stranger = site.identity("stranger", "127.0.0.1", "other");
    turned_away(&hosts, &stranger, "invalid peer certificate: UnknownIssuer", "it refused this process's TLS");
    let misnamed = site.member(&hosts, 1, &site.identity("misnamed", "127.0.0.2", "ca"));
    assert_says(misnamed.ends(1, "misnamed.crt does not fit this process"), "not valid for name \"127.0.0.1\"");

    all_end([site.member(&hosts, 1, &site.identity("second", "127.0.0.1", "ca")), first], 0, "");
    site.assert_exact();
}
