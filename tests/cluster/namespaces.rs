//! A link that is cut and healed. The test runs again in namespaces of its own, which vanish with it.

use crate::services::process::JobProcess;
use crate::services::until;
use crate::{Site, all_end};
use std::process::Command;

const IS_INSIDE: &str = "IN_OWN_NAMESPACES";
const HOSTS: [&str; 2] = ["10.77.0.1", "10.77.0.2"];

fn run(line: &str) {
    let mut words = line.split_whitespace();
    let ran = Command::new(words.next().unwrap()).args(words).output();
    assert!(ran.as_ref().is_ok_and(|ran| ran.status.success()), "{line}: {ran:?}");
}

fn run_again_in_own_namespaces() {
    let is_privileged = Command::new("unshare").args(["--net", "--mount", "true"]).status().unwrap().success();
    let mut again = Command::new("unshare");
    again.args((!is_privileged).then_some("--map-root-user")).args(["--net", "--mount"]);
    again.arg(std::env::current_exe().unwrap()).args(["--exact", std::thread::current().name().unwrap()]);
    let ran = again.env(IS_INSIDE, "1").output().unwrap();
    let said = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    assert!(ran.status.success() && said.contains("1 passed"), "{said}");
}

/// Joins two machines through a switch, so that neither is told when the other's cable is pulled.
fn wire_up() {
    run("mount -t tmpfs none /run");
    run("ip link add switch up type bridge");
    for (index, address) in HOSTS.iter().enumerate() {
        run(&format!("ip netns add machine{index}"));
        run(&format!("ip link add port{index} master switch up type veth peer name eth0 netns machine{index}"));
        run(&format!("nsenter --net=/run/netns/machine{index} ip address add {address}/24 dev eth0"));
        run(&format!("nsenter --net=/run/netns/machine{index} ip link set eth0 up"));
    }
}

fn start_on(machine: usize, site: &Site, flags: &str) -> JobProcess {
    let mut command = Command::new("nsenter");
    command.arg(format!("--net=/run/netns/machine{machine}")).arg(std::env::current_exe().unwrap());
    JobProcess::start_as(command, &site.target(), &format!("--host-index {machine} {flags}"), &[])
}

/// The TCP segments that the machine of `process` has sent again.
fn retransmissions(process: &JobProcess) -> u64 {
    let counters = std::fs::read_to_string(format!("/proc/{}/net/snmp", process.id())).unwrap();
    let mut rows = counters.lines().filter(|row| row.starts_with("Tcp:")).map(str::split_whitespace);
    let mut columns = rows.next().unwrap().zip(rows.next().unwrap());
    columns.find(|(name, _)| *name == "RetransSegs").unwrap().1.parse().unwrap()
}

#[test]
fn a_machine_that_vanishes_while_a_third_is_awaited_is_awaited_again() {
    let site = Site::new("visits");
    if std::env::var_os(IS_INSIDE).is_none() {
        return run_again_in_own_namespaces();
    }
    wire_up();
    let flags = format!("--hosts {0}:7100,{1}:7100,{1}:7101 --insecure --peer-timeout 1s", HOSTS[0], HOSTS[1]);
    let first = start_on(0, &site, &flags);
    let _second = start_on(1, &site, &flags);
    crate::await_words(&first, "in all, for process 2");
    run("ip link set port1 nomaster");
    let before = first.log().len();
    until("the loss to be noticed", || first.log()[before..].contains("in all, for process 1"));
}

#[test]
fn a_short_cut_is_ridden_out_and_after_a_long_one_the_job_resumes_when_the_link_heals() {
    let site = Site::new("visits");
    if std::env::var_os(IS_INSIDE).is_none() {
        return run_again_in_own_namespaces();
    }
    wire_up();
    let (cut, heal) = (|| run("ip link set port1 nomaster"), || run("ip link set port1 master switch"));
    site.authority("ca");
    let identities = HOSTS.map(|address| site.identity(address, address, "ca"));
    let hosts = format!("--hosts {}:7100,{}:7100", HOSTS[0], HOSTS[1]);
    let start =
        |flags: &str| [0, 1].map(|index| start_on(index, &site, &format!("{hosts} {} {flags}", identities[index])));

    let mut processes = start(&site.slowly());
    site.await_checkpoints(&mut processes[0], 2);
    let before = retransmissions(&processes[0]);
    cut();
    until("the cut to be felt", || retransmissions(&processes[0]) >= before + 2);
    heal();
    site.await_checkpoints(&mut processes[0], 3);

    cut();
    let [first, second] = processes;
    first.ends(1, "lost process 1 (10.77.0.2:7100): it has been silent for 5s");
    second.ends(1, "lost process 0 (10.77.0.1:7100): it has been silent for 5s");

    let processes = start(&site.checkpointing());
    crate::await_words(&processes[0], "in all, for process 1 (10.77.0.2:7100)");
    heal();
    all_end(processes, 0, "resuming from checkpoint");
    site.assert_exact();
}
