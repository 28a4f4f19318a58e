-- One pick for each language and seed, from the scores that the tuning rule gave its configs.

WITH unscored AS (
    SELECT position, language, config, min({status: status, seed: seed, reason: reason}) AS example
    FROM entries
    WHERE status IN ('no_weights', 'unscored') AND isnan(selected)
    GROUP BY position, language, config
),
judged AS MATERIALIZED (
    SELECT entries.position, entries.draw, entries.run_id, language, seed, config, config_score, tie_break, objection,
           CASE WHEN trained IS NOT NULL THEN greatest(trained, rule_needs + from_zero::INTEGER) END AS trained, fold_epochs,
           CASE WHEN status = 'censored' AND NOT trains_one THEN 'for the config ' || config || ', ' || reason END AS open_end,
           CASE WHEN open_end IS NOT NULL THEN needs_epoch END AS open_until,
           finished AND coalesce(settled, true) AS settled, trials, trains_one, by_name,
           -- A combination without a score may yet turn out the best, so no other can be declared the winner.
           -- A rule that passes over a run with a dev score may be waiting for that of another seed.
           CASE WHEN config_score IS NOT NULL OR trains_one THEN NULL
                WHEN status IN ('no_weights', 'unscored') THEN {status: status, seed: seed, reason: reason}
                WHEN isfinite(selected) THEN example END AS lacking,
           lacking IS NOT NULL AS unknown
    FROM entries JOIN tunings USING (position) LEFT JOIN unscored USING (position, language, config)
    LEFT JOIN config_scores ON config_scores.position = entries.position AND config_scores.run_id = entries.run_id
                           AND config_scores.draw IS NOT DISTINCT FROM entries.draw
),
totals AS (
    SELECT position, draw AS search_draw, language, seed, count(*) AS configs, max(config_score) AS best,
           min(open_end) AS any_open_end, max(open_until) AS all_closed_at, sum(fold_epochs) AS all_fold_epochs,
           bool_and(settled) AS all_settled, CASE WHEN count(trained) = configs THEN sum(trained) END AS all_trained
    FROM judged
    GROUP BY position, draw, language, seed
),
-- Where all configs are tried, only the best need a place.
ranked AS (
    SELECT * EXCLUDE (config, trained, fold_epochs), least(coalesce(trials, configs), configs) AS tried, trials > configs AS too_few,
           CASE WHEN by_name OR config_score IS NULL THEN config END AS apart, CASE WHEN NOT by_name THEN tie_break END AS second,
           rank() OVER (rivals ORDER BY unknown DESC, config_score DESC NULLS LAST, second DESC NULLS LAST, apart) AS shared_place,
           row_number() OVER (rivals ORDER BY unknown DESC, config_score DESC NULLS LAST, second DESC NULLS LAST, config) AS place
    FROM judged JOIN totals USING (position, language, seed)
    WHERE draw IS NOT DISTINCT FROM search_draw AND (trials IS NOT NULL OR unknown OR config_score IS NOT DISTINCT FROM best)
    WINDOW rivals AS (PARTITION BY position, draw, language, seed)
),
-- Of K configs drawn from n, the one in place p is the best with the chance C(n - p, K - 1) / C(n, K).
by_place AS (
    SELECT *, product(CASE place WHEN 1 THEN tried / configs ELSE (configs - tried + 2 - place) / (configs + 1 - place) END)
                  OVER (PARTITION BY position, draw, language, seed ORDER BY place) AS chance
    FROM ranked
    WHERE shared_place <= configs - tried + 1
),
-- Configs that still tie share the chances of their places.
chances AS (
    SELECT * REPLACE (avg(chance) OVER (PARTITION BY position, draw, language, seed, shared_place) AS chance) FROM by_place
),
contenders AS (
    SELECT entries.*, chances.* EXCLUDE (position, draw, run_id, language, seed),
           config_score IS NOT NULL AND too_few IS NOT TRUE AS chosen,
           -- A rival whose recording ends too soon might have won.
           chosen AND status IN ('ok', 'exhausted') AND any_open_end IS NOT NULL AS outrun,
           CASE WHEN too_few THEN 'no_data'
                WHEN unknown THEN lacking.status
                WHEN outrun THEN 'censored'
                WHEN chosen OR status = 'censored' AND NOT trains_one THEN status ELSE 'no_data' END AS verdict,
           CASE WHEN too_few THEN 'the search has only ' || configs || ' of the ' || trials || ' configs to draw'
                WHEN outrun THEN any_open_end
                WHEN chosen AND tried = configs THEN reason
                WHEN chosen THEN 'for the config ' || config || ', ' || reason
                WHEN unknown THEN 'for the config ' || config || if(lacking.seed = entries.seed, '', ' in seed ' || lacking.seed)
                                  || ', ' || lacking.reason
                WHEN place > 1 THEN 'the trials may hold no config that can win: '
                WHEN epoch IS NULL AND NOT trains_one OR verdict = 'censored' THEN 'no config has a pick: ' || reason
                ELSE 'no config can win: ' END AS opening,
           CASE WHEN opening LIKE '%can win: ' THEN opening || coalesce(objection, $no_dev_score) ELSE opening END AS why
    FROM chances JOIN entries ON entries.position = chances.position AND entries.run_id = chances.run_id
                             AND entries.draw IS NOT DISTINCT FROM chances.draw
),
-- One contender without a score leaves the mean without one: dropping it would bias the mean.
searches AS (
    SELECT position, draw, language, seed, any_value(task) AS task, any_value(policy) AS policy,
           any_value(upper_bound) AS upper_bound, max(note) AS note,
           any_value(tune) AS tune, bool_or(uses_dev) AS uses_dev, max(schedule) AS schedule,
           CASE WHEN count(*) = 1 AND bool_and(chosen OR unknown) THEN any_value(run_id) END AS winner,
           CASE WHEN count(*) > 1 AND bool_and(chosen) THEN list(run_id ORDER BY run_id) END AS tied,
           CASE WHEN bool_and(chosen AND asked_epoch IS NOT NULL) THEN sum(chance * asked_epoch) END AS asked_epoch,
           CASE WHEN bool_and(chosen AND dev IS NOT NULL) THEN sum(chance * dev) END AS dev,
           CASE WHEN bool_and(chosen AND test IS NOT NULL AND NOT outrun) THEN sum(chance * test) END AS test,
           arg_min({status: verdict, reason: why}, (list_position($worst_first, verdict), place)) AS worst,
           bool_and(CASE WHEN trains_one THEN settled ELSE all_settled END) AS finished,
           CASE WHEN NOT any_value(trains_one) THEN any_value(all_trained * tried / configs)
                WHEN count(trained) = count(*) THEN sum(chance * trained) END AS trained,
           if(any_value(trains_one), sum(chance * fold_epochs), any_value(all_fold_epochs * tried / configs)) AS fold_epochs,
           max(last_epoch) AS last_epoch, max(greatest(needs_epoch, all_closed_at)) AS needs_epoch
    FROM contenders
    GROUP BY position, draw, language, seed
)
SELECT winners.* REPLACE (
           searches.position AS position, searches.draw AS draw, searches.task AS task, searches.language AS language,
           searches.seed AS seed, searches.policy AS policy, searches.upper_bound AS upper_bound, searches.note AS note,
           searches.tune AS tune, searches.uses_dev AS uses_dev, searches.schedule AS schedule,
           searches.asked_epoch AS asked_epoch, searches.dev AS dev, searches.test AS test,
           worst.status AS status, worst.reason AS reason, searches.finished AS finished, searches.trained AS trained,
           searches.last_epoch AS last_epoch, searches.needs_epoch AS needs_epoch, searches.tied AS tied,
           searches.fold_epochs AS fold_epochs)
FROM searches
LEFT JOIN entries winners ON winners.position = searches.position AND winners.run_id = winner
                         AND winners.draw IS NOT DISTINCT FROM searches.draw
