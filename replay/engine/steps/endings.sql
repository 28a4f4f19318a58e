-- How each run ended, where that is recorded or can be told, and where its budget ends. Reads `known`.

WITH dev_series AS (
    SELECT run_id, metric, epoch, CASE WHEN isfinite(value) THEN if(higher_is_better, value, -value) END AS score,
           higher_is_better IS NOT NULL AS has_direction
    FROM (FROM main.score_values WHERE split = $ending_split) JOIN (FROM metrics WHERE task = $task) USING (metric)
    SEMI JOIN (FROM known WHERE facts.ended_by IS NULL AND status = 'complete') USING (run_id)
),
-- A rule that extends is a dev rule. A run that goes on past its end was trained to a stated length.
rule_ends AS (
    WITH curves AS (FROM dev_series WHERE metric = $rule_metric)
    SELECT run_id, stopped_at AS rule_end FROM ($devset)
),
stopped AS ($stopped),
-- Two plain passes over all tasks take a quarter as long as one with a join and a FILTER.
lengths AS (
    SELECT run_id, greatest(evaluated, trained) AS last_epoch, coalesce(evaluated, trained) AS last_evaluated
    FROM (SELECT run_id, max(epoch) AS evaluated FROM main.score_values WHERE split != 'train' GROUP BY run_id)
    FULL JOIN (SELECT run_id, max(epoch) AS trained FROM main.score_values WHERE split = 'train' GROUP BY run_id) USING (run_id)
),
judged AS (
    SELECT run_id, last_epoch, by_patience, coalesce($rule_epochs, facts.budget) AS stated,
           CASE WHEN status != 'complete' THEN 'not yet'
                WHEN facts.ended_by IS NOT NULL THEN facts.ended_by
                WHEN $rule_extend IS NOT NULL
                    THEN CASE WHEN last_epoch > rule_end OR last_epoch = max(last_epoch) FILTER (last_epoch > rule_end) OVER () THEN 'budget'
                              WHEN last_epoch = rule_end THEN 'dev rule' END
                WHEN last_epoch >= stated THEN 'budget'
                WHEN by_patience THEN 'dev rule'
                WHEN stated IS NULL AND (NOT by_patience OR length = longest) THEN 'budget'
           END AS ended_by
    FROM (SELECT *, last_evaluated + from_zero::INTEGER AS length, max(length) OVER (PARTITION BY phase) AS longest
          FROM known JOIN lengths USING (run_id))
    LEFT JOIN rule_ends USING (run_id) LEFT JOIN stopped USING (run_id)
)
SELECT run_id, ended_by,
       coalesce(stated, CASE WHEN by_patience THEN max(last_epoch) FILTER (NOT by_patience) OVER () END) AS budget_ends_at
FROM judged
