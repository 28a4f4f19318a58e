-- The best epoch on the run's own dev set, among those that the task's rule would have trained.
--
-- The rule: train `budget` epochs, then `extend` more for as long as the best epoch is fewer than `extend`
-- back. Without a budget, the whole curve counts. NaN never wins.
--
-- title: DevSet
-- caption: takes the best $unit on the language's own dev set
-- param budget: integer >= 1, or none = $rule_epochs  -- epochs before the rule is first checked
-- param extend: integer >= 1, or none = $rule_extend  -- epochs added at a time; a budget of your own turns it off
-- param ties: early|late = early  -- which of equally good epochs wins
-- needs: budget if extend  -- `extend` needs a budget to extend. Add budget=N
-- trait: own dev set, lean curves

-- Without extensions, the pick is the best epoch within the budget.
WITH budgeted AS NOT MATERIALIZED (
    SELECT run_id, epoch, CASE WHEN $budget IS NULL OR epoch <= $budget THEN score END AS score
    FROM curves
    WHERE $extend IS NULL
),
tops AS (
    SELECT run_id, max(score) AS top, max(epoch) AS last_epoch FROM budgeted GROUP BY run_id
),
-- A step of its own, because DuckDB would otherwise join on the score too, which takes twice as long.
beside_top AS MATERIALIZED (
    SELECT run_id, epoch, score = top AS is_top FROM budgeted JOIN tops USING (run_id)
),
top_epochs AS (
    SELECT run_id, CASE $ties WHEN 'early' THEN min(epoch) ELSE max(epoch) END AS epoch
    FROM beside_top
    WHERE is_top
    GROUP BY run_id
),
-- With them, stage 0 is the budget, and each extension is one more stage.
staged AS NOT MATERIALIZED (
    SELECT run_id, epoch, score, CASE WHEN epoch > $budget THEN (epoch - $budget - 1) // $extend + 1 ELSE 0 END AS stage
    FROM curves
    WHERE $extend IS NOT NULL
),
peaks AS (
    SELECT run_id, stage, max(score) AS score, max(epoch) AS last_epoch FROM staged GROUP BY run_id, stage
),
peak_epochs AS (
    SELECT run_id, stage, CASE $ties WHEN 'early' THEN min(epoch) ELSE max(epoch) END AS epoch
    FROM staged SEMI JOIN peaks USING (run_id, stage, score)
    GROUP BY run_id, stage
),
best_so_far AS (
    SELECT run_id, stage,
           arg_max(epoch, (score, CASE $ties WHEN 'early' THEN -epoch ELSE epoch END)) OVER so_far AS epoch,
           count(score) FILTER (stage = 0) OVER so_far > 0 AS started_well,
           lead(stage) OVER so_far AS next_stage,
           max(last_epoch) OVER (PARTITION BY run_id) AS last_epoch
    FROM peaks LEFT JOIN peak_epochs USING (run_id, stage)
    WINDOW so_far AS (PARTITION BY run_id ORDER BY stage)
),
-- The stage after which the rule ends, if no better epoch comes first.
forecasts AS (
    SELECT *, CASE WHEN NOT started_well THEN 0
                   ELSE greatest(stage, ceil((epoch + $extend - $budget) / $extend)::BIGINT) END AS final_stage
    FROM best_so_far
),
endings AS (
    SELECT run_id, epoch, coalesce($budget, last_epoch) AS ends_at, last_epoch
    FROM tops LEFT JOIN top_epochs USING (run_id)
    UNION ALL
    SELECT run_id, CASE WHEN started_well THEN epoch END, $budget + final_stage * $extend, last_epoch
    FROM forecasts
    WHERE next_stage IS NULL OR final_stage < next_stage
    QUALIFY stage = min(stage) OVER (PARTITION BY run_id)
)
SELECT run_id, epoch, CASE WHEN ends_at <= last_epoch THEN ends_at END AS stopped_at, ends_at AS needs_epoch
FROM endings
