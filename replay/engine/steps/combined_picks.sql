-- `single_picks` took each set for its last member. A set of several has scores of its own, and never those.

WITH judged AS (
    SELECT single_picks.* REPLACE (coalesce(combination.asked_epoch, asked_epoch) AS asked_epoch), combination,
           -- A set that would end past the recording is censored as an epoch is.
           combination IS NOT NULL AND coalesce(len(combination.members) != 1, status != 'censored' AND epoch IS NOT NULL)
               OR combination.status IS NOT NULL AS replaced,
           CASE WHEN combination.status IS NOT NULL THEN combination.status
                WHEN cut_short IS NOT NULL AND combination.members IS NOT NULL THEN 'censored'
                WHEN NOT coalesce(isfinite(combination.value), false) THEN 'no_data'
                WHEN can_stop AND asked_stop IS NULL THEN 'exhausted'
                ELSE 'ok' END AS outcome,
           asked.needs_epoch AS rule_needs
    FROM single_picks
    LEFT JOIN (SELECT position, run_id, combination, can_stop, needs_epoch FROM asked WHERE combination IS NOT NULL) AS asked
        USING (position, run_id)
)
FROM (SELECT * EXCLUDE (combination, replaced, outcome, rule_needs) FROM judged WHERE replaced IS NOT TRUE)
UNION ALL
SELECT * EXCLUDE (combination, replaced, outcome, rule_needs) REPLACE (
    combination.members AS members, combination.weights AS weights, combination.digest AS digest,
    combination.members[-1] AS epoch, NULL AS checkpoint, NULL AS waits_for,
    CASE WHEN $dev_only THEN combination.value ELSE combination.dev END AS dev,
    CASE WHEN NOT $dev_only AND isfinite(combination.value) AND cut_short IS NULL THEN combination.value END AS test,
    outcome AS status,
    CASE WHEN combination.status IS NOT NULL THEN combination.why
         WHEN combination.members IS NULL THEN 'the evaluations that it could combine end before the asked ' || $unit
         WHEN outcome = 'censored' THEN cut_short
         WHEN outcome = 'no_data' THEN 'the combined model has no finite ' || $report_split || '/' || $report_metric
         WHEN outcome = 'exhausted' THEN 'the rule had not fired by the end of the recording' END AS reason,
    CASE WHEN outcome IN ('censored', 'exhausted') THEN trained::BIGINT - from_zero::INTEGER END AS last_epoch,
    CASE WHEN outcome IN ('censored', 'exhausted') THEN rule_needs END AS needs_epoch,
    -- NaN, unlike NULL, keeps tuning from looking up the last member's dev score instead.
    coalesce(combination.dev, 'NaN') AS selected)
FROM judged
WHERE replaced
