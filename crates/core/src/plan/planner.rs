//! Collects declarations into a plan, gives each stage a uid, and refuses what only the whole job reveals.

use super::loops::Loops;
use super::{Declaration, Edge, Plan, Role, StageId, StageLabel, StagePlan};
use crate::{ErrorKind, JobError};
use std::collections::{BTreeSet, HashMap};
use xxhash_rust::xxh3::xxh3_64;

/// What the user calls a stage or a fragment application.
#[derive(Clone, Debug, Default)]
pub struct Naming {
    /// Names its state in checkpoints.
    pub uid: Option<String>,
    /// Names it to people.
    pub name: Option<String>,
    /// Its source text, from which a uid is derived if it has none.
    pub code: &'static str,
}

impl Naming {
    fn shown(&self) -> Option<&str> {
        self.name.as_deref().or(self.uid.as_deref())
    }
}

/// Is shown each stage of a job, after the stages that feed it.
pub struct Planner {
    plan: Plan,
    /// The uids and names given to the fragment applications that are open.
    scopes: Vec<Naming>,
    /// For each stage, the nearest stateful stages at or before it. Stateless ones thus leave derived uids alone.
    anchors: Vec<BTreeSet<String>>,
    /// For each stage, the sources that reach it.
    roots: Vec<BTreeSet<StageId>>,
    owners: HashMap<String, StageId>,
    loops: Loops,
    error: Option<JobError>,
}

impl Planner {
    /// Plans the stages that `describe` adds, or says why the job is refused.
    pub fn plan(describe: impl FnOnce(&mut Planner)) -> Result<Plan, JobError> {
        let mut planner = Planner {
            plan: Plan { stages: Vec::new(), ids: HashMap::new() },
            scopes: Vec::new(),
            anchors: Vec::new(),
            roots: Vec::new(),
            owners: HashMap::new(),
            loops: Loops::default(),
            error: None,
        };
        describe(&mut planner);
        planner.error.map_or(Ok(planner.plan), Err)
    }

    /// Puts the uid and name of `naming` in front of those of the stages that `describe` adds.
    pub fn scoped(&mut self, naming: &Naming, describe: impl FnOnce(&mut Planner)) {
        self.scopes.push(naming.clone());
        describe(self);
        self.scopes.pop();
    }

    /// Adds a stage, after those that feed it.
    pub fn add(&mut self, declaration: &Declaration, naming: &Naming) {
        let id = StageId(self.plan.stages.len());
        let label = self.label(declaration, naming);
        let edge = |input: &super::Input| {
            let (from, port) = (*self.plan.ids.get(&input.origin.stage)?, input.origin.port);
            Some(Edge {
                from,
                port,
                route: input.route,
                loop_scope: self.loops.loop_scope(from, port),
                is_read_first: input.is_read_first,
            })
        };
        let inputs: Vec<Edge> = declaration.inputs.iter().filter_map(edge).collect();
        if inputs.len() < declaration.inputs.len() {
            self.refuse(&label, "its input is a stream of another job".into());
        }
        if let Some(problem) = &declaration.problem {
            self.refuse(&label, problem.clone());
        }
        self.check_read_first(declaration, &inputs, &label);
        self.check_bounded(declaration, &inputs, &label);
        if let Err(problem) = self.loops.add(declaration, &inputs) {
            self.refuse(&label, problem.into());
        }

        let upstream: Vec<_> = inputs.iter().map(|edge| self.anchors_of(edge)).collect();
        let (uid, twin) = self.claim_uid(id, declaration, naming, &upstream, &label);
        let is_stateful = declaration.state.is_some();
        self.anchors.push(if is_stateful { [uid.clone()].into() } else { upstream.into_iter().flatten().collect() });
        let roots = inputs.iter().flat_map(|edge| &self.roots[edge.from.0]).copied();
        self.roots.push(roots.chain(inputs.is_empty().then_some(id)).collect());
        self.plan.ids.insert(declaration.key, id);
        self.plan.stages.push(StagePlan {
            label,
            kind: declaration.kind,
            uid,
            has_own_uid: naming.uid.is_some(),
            inputs,
            state: declaration.state.clone(),
            upgrade_rule: declaration.upgrade_rule,
            state_type: declaration.state_type,
            needs_bounded_input: declaration.needs_bounded_input,
            role: declaration.role.clone(),
            is_single: declaration.is_single,
            loop_role: declaration.loop_role,
            notes: declaration.notes.clone(),
            twin: twin.filter(|_| is_stateful),
        });
    }

    fn label(&self, declaration: &Declaration, naming: &Naming) -> StageLabel {
        let path = self.scopes.iter().filter_map(Naming::shown).chain([naming.shown().unwrap_or(declaration.kind)]);
        let location = declaration.location;
        StageLabel { name: path.collect::<Vec<_>>().join("/").into(), file: location.file(), line: location.line() }
    }

    fn anchors_of(&self, edge: &Edge) -> BTreeSet<String> {
        let through_port =
            |anchor: &String| if edge.port == 0 { anchor.clone() } else { format!("{anchor}#{}", edge.port) };
        self.anchors[edge.from.0].iter().map(through_port).collect()
    }

    fn claim_uid(
        &mut self,
        id: StageId,
        declaration: &Declaration,
        naming: &Naming,
        upstream: &[BTreeSet<String>],
        label: &StageLabel,
    ) -> (String, Option<StageId>) {
        let own = naming.uid.clone().unwrap_or_else(|| self.derive_uid(declaration, naming, upstream));
        let path = self.scopes.iter().filter_map(|scope| scope.uid.as_deref()).chain([own.as_str()]);
        let mut uid = path.collect::<Vec<_>>().join("/");
        let twin = self.owners.get(&uid).copied();
        match (twin, &naming.uid) {
            (_, Some(given)) if given.is_empty() => self.refuse(label, "its uid is empty".into()),
            (Some(twin), Some(_)) => {
                let cause = format!(
                    "the uid `{uid}` is also that of {}; change one, or give each `apply` of their fragment a uid",
                    self.plan.stage(twin).label
                );
                self.refuse(label, cause);
            }
            (Some(_), None) => uid = format!("{uid}-{}", id.0),
            (None, _) => {}
        }
        self.owners.insert(uid.clone(), id);
        (uid, twin)
    }

    /// Stored checkpoints depend on this recipe. Any change to a stage's code or to the state before it gives another
    /// uid, so that old state is reported as orphaned instead of reaching a stage that it was not meant for.
    fn derive_uid(&self, declaration: &Declaration, naming: &Naming, upstream: &[BTreeSet<String>]) -> String {
        let unnamed_scopes = self.scopes.iter().rev().take_while(|scope| scope.uid.is_none());
        let mut parts: Vec<&str> = unnamed_scopes.map(|scope| scope.code).chain([naming.code]).collect();
        for anchors in upstream {
            parts.extend(anchors.iter().map(String::as_str).chain([""]));
        }
        format!("{}-{:016x}", declaration.kind, xxh3_64(parts.join("\0").as_bytes()))
    }

    /// A waiting input back-pressures its sources, so an input that shares one with it could never finish loading.
    fn check_read_first(&mut self, declaration: &Declaration, inputs: &[Edge], label: &StageLabel) {
        let roots = |first: bool| -> BTreeSet<StageId> {
            let chosen = inputs.iter().zip(&declaration.inputs).filter(|(_, input)| input.is_read_first == first);
            chosen.flat_map(|(edge, _)| &self.roots[edge.from.0]).copied().collect()
        };
        // Its watermarks do not count either, so with no other input not even the last would close a window.
        if !inputs.is_empty() && declaration.inputs.iter().all(|input| input.is_read_first) {
            return self.refuse(label, "every input has `load_first`, but one must be left to read after them".into());
        }
        if let Some(&shared) = roots(true).intersection(&roots(false)).next() {
            let source = &self.plan.stage(shared).label;
            self.refuse(label, format!("it cannot load one input first, because {source} also feeds the other"));
        }
    }

    /// The stages inside a loop are left alone: its head has been refused for the same source.
    fn check_bounded(&mut self, declaration: &Declaration, inputs: &[Edge], label: &StageLabel) {
        if !declaration.needs_bounded_input || self.loops.is_open() {
            return;
        }
        let mut roots = inputs.iter().flat_map(|edge| &self.roots[edge.from.0]).map(|&root| self.plan.stage(root));
        if let Some(source) = roots.find(|root| matches!(&root.role, Role::Source(source) if !source.bounded)) {
            let cause = format!("it waits for the end of its input, but {} may never end", source.label);
            self.refuse(label, cause);
        }
    }

    fn refuse(&mut self, stage: &StageLabel, cause: String) {
        let error = JobError::new(ErrorKind::Refused, cause).in_stage(Some(stage.clone()));
        match &mut self.error {
            Some(first) => first.add_later(error),
            none => *none = Some(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{Input, Route, StateSpec};

    /// Plans a line of stages, each given as its code, whether it has state, and its uid.
    fn plan_line(stages: &[(&'static str, bool, Option<&str>)]) -> Result<Plan, JobError> {
        Planner::plan(|planner| {
            let mut previous = None;
            for &(code, is_stateful, uid) in stages {
                let mut stage = Declaration::new("stage");
                if let Some(origin) = previous.replace(stage.output(0)) {
                    stage = stage.input(Input::new(origin, Route::Forward));
                }
                if is_stateful {
                    stage = stage.state(StateSpec::of_subtask("sum"));
                }
                planner.add(&stage, &Naming { uid: uid.map(String::from), name: None, code });
            }
        })
    }

    fn last_uid(stages: &[(&'static str, bool, Option<&str>)]) -> String {
        plan_line(stages).unwrap().stages.pop().unwrap().uid
    }

    #[test]
    fn a_derived_uid_ignores_stateless_stages_and_follows_code_and_upstream_state() {
        let (source, fold) = (("read", true, None), ("fold", true, None));
        let original = last_uid(&[source, fold]);
        assert_eq!(original, "stage-7d6a38074792abf2");
        assert_eq!(last_uid(&[source, ("filter", false, None), fold]), original);
        assert_ne!(last_uid(&[source, ("other fold", true, None)]), original);
        assert_ne!(last_uid(&[source, fold, fold]), original);
    }

    #[test]
    fn a_uid_given_twice_is_refused() {
        let error = plan_line(&[("a", true, Some("x")), ("b", true, Some("x"))]).unwrap_err();
        assert!(error.to_string().contains("the uid `x` is also that of x ("), "{error}");
    }

    #[test]
    fn stateful_stages_that_look_alike_cannot_be_checkpointed() {
        let plan = Planner::plan(|planner| {
            for _ in 0..2 {
                planner.add(&Declaration::new("source").state(StateSpec::of_subtask("positions")), &Naming::default());
            }
        });
        let plan = plan.unwrap();
        assert_ne!(plan.stages[0].uid, plan.stages[1].uid);
        assert!(plan.require_distinct_state().unwrap_err().to_string().contains("give each a `.uid(..)`"));
    }
}
