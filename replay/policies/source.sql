-- One other language's best epoch: `devlang` with a single development language.
--
-- That language's own runs get no pick. Where the languages share a model, the epoch is that language's best in
-- the same model, and its dev score there chooses the config.
--
-- title: Source
-- caption: takes the best $unit of the stated language
-- tune caption if tune=devlang: by the dev scores of the stated language
-- param languages: languages  -- the language to follow
-- trait: lean curves

{{devlang}}
