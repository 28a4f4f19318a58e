-- Turns each asked epoch into a recorded one, and looks up its scores.

WITH evaluated AS NOT MATERIALIZED (
    SELECT run_id, epoch, value, false AS reported FROM score_values WHERE split = $select_split AND metric = $select_metric
    UNION ALL
    SELECT run_id, epoch, value, true FROM score_values WHERE split = $report_split AND metric = $report_metric
),
asked_epochs AS (
    SELECT DISTINCT coalesce(fold_run, run_id) AS run_id, wanted FROM asked WHERE wanted IS NOT NULL
),
exact AS ($exact_scores),
-- Only an asked epoch that no evaluation meets needs a search. Outside the recording it finds nothing.
unmet AS (
    FROM asked_epochs ANTI JOIN (SELECT run_id, epoch AS wanted FROM exact) USING (run_id, wanted)
),
near_unmet AS NOT MATERIALIZED (
    SELECT run_id, epoch FROM evaluated WHERE run_id IN (SELECT run_id FROM unmet)
),
ends AS (
    SELECT run_id, wanted, first_epoch, last_epoch
    FROM unmet JOIN (SELECT run_id, min(epoch) AS first_epoch, max(epoch) AS last_epoch FROM near_unmet GROUP BY run_id) USING (run_id)
),
neighbours AS (
    SELECT run_id, wanted, max(epoch) FILTER (epoch < wanted) AS before, min(epoch) FILTER (epoch > wanted) AS after
    FROM near_unmet JOIN (FROM ends WHERE wanted BETWEEN first_epoch AND last_epoch) USING (run_id)
    GROUP BY run_id, wanted
),
nearest AS (
    SELECT run_id, wanted, CASE WHEN wanted - before <= after - wanted THEN before ELSE after END AS epoch
    FROM neighbours
),
nearest_scores AS (
    SELECT run_id, epoch, any_value(value) FILTER (NOT reported) AS dev, any_value(value) FILTER (reported) AS value
    FROM evaluated SEMI JOIN nearest USING (run_id, epoch)
    GROUP BY run_id, epoch
),
-- A run that was never evaluated has a model at each epoch that it trained, though no score.
only_trained AS (
    SELECT run_id, wanted, min(epoch) AS first_epoch, max(epoch) AS last_epoch, arg_min(epoch, (abs(epoch - wanted), epoch)) AS closest
    FROM score_values JOIN (FROM unmet ANTI JOIN ends USING (run_id)) USING (run_id)
    GROUP BY run_id, wanted
    HAVING NOT bool_or(split IN ('dev', 'test'))
),
met AS (
    SELECT run_id, epoch AS wanted, epoch, dev, value, NULL AS starts_at, NULL AS ends_at FROM exact
    UNION ALL
    SELECT run_id, wanted, epoch, dev, value, NULL, NULL FROM nearest JOIN nearest_scores USING (run_id, epoch)
    UNION ALL
    SELECT run_id, wanted, NULL, NULL, NULL, first_epoch, NULL FROM ends WHERE wanted < first_epoch
    UNION ALL
    SELECT run_id, wanted, NULL, NULL, NULL, NULL, last_epoch FROM ends WHERE wanted > last_epoch
    UNION ALL
    SELECT run_id, wanted, CASE WHEN wanted BETWEEN first_epoch AND last_epoch THEN closest END, NULL, NULL,
           CASE WHEN wanted < first_epoch THEN first_epoch END, CASE WHEN wanted > last_epoch THEN last_epoch END
    FROM only_trained
),
main_runs AS (
    FROM task_runs WHERE phase = 'main' AND run_id >= 0
),
answered AS (
    SELECT * EXCLUDE (status, finished, untrained_epoch), status = 'complete' AS finished
    FROM main_runs CROSS JOIN policies LEFT JOIN asked USING (position, run_id)
),
-- Where a rule has not fired or has no pick, the end of the recording says more.
recordings AS (
    SELECT run_id, max(epoch) AS last_dev_epoch
    FROM evaluated SEMI JOIN (FROM answered WHERE wanted IS NULL OR can_stop AND stopped_at IS NULL) USING (run_id)
    WHERE NOT reported
    GROUP BY run_id
),
-- A policy that trains as long as the run did is done where the run's own dev rule ended it. Any other rule that
-- has not fired counts only if training had to end there anyway.
ended AS (
    SELECT *, CASE WHEN can_stop AND stopped_at IS NULL AND wanted IS NOT NULL AND NOT scores_exhausted
                        AND coalesce(ended_by, '') NOT IN ('budget', 'not yet')
                   THEN if(ended_by = 'dev rule', 'a dev rule ended the run', 'the recording ends') || ' at ' || $unit || ' '
                        || greatest(last_dev_epoch, wanted) || ', before the policy would have stopped' END AS cut_short
    FROM (SELECT * REPLACE (coalesce(stopped_at, CASE WHEN follows_rule AND ended_by = 'dev rule' AND NOT scores_exhausted THEN last_dev_epoch END) AS stopped_at)
          FROM answered LEFT JOIN recordings USING (run_id))
),
judged AS (
    SELECT * EXCLUDE (reason),
           CASE WHEN ends_at IS NOT NULL OR cut_short IS NOT NULL AND epoch IS NOT NULL THEN 'censored'
                WHEN upper_bound AND $partly_scored IS NOT NULL THEN 'unscored'
                WHEN wait IS NOT NULL THEN wait.status
                WHEN epoch IS NULL OR NOT coalesce(isfinite(value), false) THEN 'no_data'
                WHEN can_stop AND stopped_at IS NULL THEN 'exhausted'
                ELSE 'ok' END AS outcome,
           outcome IN ('censored', 'exhausted') AND ends_at IS NULL AS unfired,
           CASE WHEN outcome = 'censored' THEN coalesce('the recording ends at ' || $unit || ' ' || ends_at, cut_short)
                WHEN outcome = 'exhausted' THEN 'the rule had not fired by the end of the recording'
                WHEN outcome = 'ok' THEN NULL
                WHEN outcome IN ('unscored', 'no_weights') THEN coalesce(wait.why, $partly_scored)
                WHEN wanted IS NULL THEN coalesce(reason, CASE WHEN last_dev_epoch IS NULL
                    THEN 'the run has no ' || $select_split || '/' || $select_metric ELSE fallback_reason END)
                WHEN starts_at IS NOT NULL THEN $too_early || $unit
                WHEN epoch IS NULL THEN 'the run has no scores'
                ELSE 'no finite ' || $report_split || '/' || $report_metric || ' at the picked ' || $unit END AS why,
           CASE WHEN stopped_at IS NULL OR epoch IS NULL THEN NULL
                WHEN stopped_at = asked_epoch THEN epoch
                ELSE greatest(epoch, stopped_at::BIGINT) END AS stop
    FROM (SELECT *, coalesce(fold_run, run_id) AS scored_run FROM ended)
    LEFT JOIN (SELECT * RENAME (run_id AS scored_run) FROM met) USING (scored_run, wanted)
    LEFT JOIN (SELECT run_id AS scored_run, epoch, wait FROM ($deferred) AS wait) USING (scored_run, epoch)
)
SELECT task, language, seed, policy, draw,
       CASE WHEN wanted IS NOT NULL THEN asked_epoch END AS asked_epoch,
       -- A fold's model is no checkpoint of this run.
       CASE WHEN fold_run IS NULL THEN epoch END AS epoch, stop AS stopped_at,
       CASE WHEN $dev_only THEN value ELSE dev END AS dev,
       CASE WHEN NOT $dev_only AND isfinite(value) AND cut_short IS NULL THEN value END AS test,
       outcome AS status, why AS reason, finished, upper_bound, CASE WHEN fold_run IS NULL THEN if(sha256 IS NULL, name, path) END AS checkpoint, config,
       tune, reads_dev AND (reads_dev_of = [] OR list_contains(reads_dev_of, language))
           OR coalesce((takes_end OR cut_short IS NOT NULL) AND ended_by = 'dev rule', false) AS uses_dev,
       CASE WHEN epoch IS NOT NULL AND fold_run IS NULL THEN [epoch] END AS members, NULL::DOUBLE[] AS weights, NULL::VARCHAR AS digest,
       NULL::BIGINT[] AS tied,
       run_id::BIGINT AS run_id, coalesce(ends_at, CASE WHEN unfired THEN greatest(last_dev_epoch, epoch) END) AS last_epoch,
       CASE WHEN ends_at IS NOT NULL THEN wanted WHEN unfired THEN needs_epoch END AS needs_epoch,
       CASE WHEN wanted IS NOT NULL THEN note END AS note,
       -- A run costs its epochs even where it has no pick.
       CASE WHEN can_stop IS NOT false
            THEN coalesce(coalesce(stop, ends_at, judged.stopped_at, greatest(last_dev_epoch, epoch)) + from_zero::INTEGER, 0)
                 + coalesce(fold_epochs, 0)
       END::DOUBLE AS trained, fold_epochs::DOUBLE AS fold_epochs,
       CASE WHEN epoch IS NOT NULL AND coalesce(stop, last_dev_epoch, epoch) + from_zero::INTEGER < schedule THEN schedule END AS schedule,
       CASE WHEN outcome = 'unscored' THEN wait END AS waits_for,
       -- For tuning, which must not depend on where the reported scores lie.
       position, wanted, from_zero, cut_short, judged.stopped_at AS asked_stop, coalesce(chosen_by, CASE WHEN epoch = wanted THEN judged.dev END) AS selected
FROM judged LEFT JOIN checkpoint_names USING (run_id, epoch)
