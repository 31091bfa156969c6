//! Checks what customers have spent against rules that arrive while the job runs.
//!
//!     cargo run --example dynamic_rules

use millstream::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Serialize, Deserialize)]
struct Purchase {
    customer: String,
    euros: u64,
}

/// Adds a rule, or replaces the one of that name.
#[derive(Clone, Serialize, Deserialize)]
struct Rule {
    name: String,
    above_euros: u64,
}

/// The limit of each rule, by name. Every subtask has a copy.
type Rules = BTreeMap<String, u64>;

#[derive(Default, Serialize, Deserialize)]
struct Account {
    euros: u64,
    reported: BTreeSet<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Match {
    customer: String,
    rule: String,
}

type Matches<'a> = KeyedContext<'a, String, Match>;

fn report(account: &mut Account, rules: &Rules, context: &mut Matches) {
    let customer = context.key();
    for (rule, &limit) in rules {
        if account.euros > limit && account.reported.insert(rule.clone()) {
            context.emit(Match { customer: customer.clone(), rule: rule.clone() });
        }
    }
}

#[derive(Clone)]
struct ApplyRules;

impl BroadcastProcess for ApplyRules {
    type Key = String;
    type In = Purchase;
    type Broadcast = Rule;
    type Out = Match;
    type State = Account;
    type Shared = Rules;

    fn on_record(&self, new: Purchase, account: &mut Option<Account>, rules: &Rules, context: &mut Matches) -> Result {
        let account = account.get_or_insert_default();
        account.euros += new.euros;
        report(account, rules, context);
        Ok(())
    }

    /// The visit applies a new rule to customers who may never buy again.
    fn on_broadcast(&self, rule: &Rule, rules: &mut Rules, _: &mut Context<Match>) -> Result<Visit> {
        rules.insert(rule.name.clone(), rule.above_euros);
        Ok(Visit::AllKeys)
    }

    fn on_visit(&self, _: &Rule, account: &mut Option<Account>, rules: &Rules, context: &mut Matches) -> Result {
        if let Some(account) = account {
            report(account, rules, context);
        }
        Ok(())
    }
}

fn matches() -> impl Fragment<Two<Purchase, Rule>, Match> {
    stream!(|purchases: Stream<Purchase>, rules: Stream<Rule>| {
        purchases.key_by(|p| &p.customer).connect(rules.broadcast()).co_process(ApplyRules).uid("rules")
    })
}

fn purchase(customer: &str, euros: u64) -> Purchase {
    Purchase { customer: customer.into(), euros }
}

fn rule(name: &str, above_euros: u64) -> Rule {
    Rule { name: name.into(), above_euros }
}

fn main() -> ExitCode {
    let job = stream!({
        let purchases =
            source(iter([purchase("ada", 70), purchase("bo", 20), purchase("ada", 480), purchase("cy", 150)]));
        let rules = source(iter([rule("silver", 100), rule("gold", 500)]));
        (purchases, rules).apply(matches()).sink(stdout());
    });
    job.main()
}

#[test]
fn a_rule_reaches_earlier_and_later_purchases_once_and_survives_a_crash() -> Result {
    let setup = millstream::testing::Driver::setup().with_parallelism(2).with_checkpoints();
    let (driver, (purchases, rules), output) = setup.start(matches())?;
    let silver = |customer: &str| Match { customer: customer.into(), rule: "silver".into() };
    [purchase("ada", 150), purchase("bo", 60), purchase("cy", 101)].into_iter().for_each(|p| purchases.push_untimed(p));
    assert_eq!(output.records()?, []);

    rules.push_untimed(rule("silver", 100));
    assert_eq!(output.sorted_records()?, [silver("ada"), silver("cy")]);

    driver.crash_and_restore()?;
    purchases.push_untimed(purchase("ada", 10));
    purchases.push_untimed(purchase("bo", 60));
    assert_eq!(output.records()?, [silver("bo")]);
    Ok(())
}
