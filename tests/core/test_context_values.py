async def test_odd_values_for_the_context_do_not_end_a_worker(start, write_pack, skills_folder):
    source = """
        from skillyard import Context, SkillError

        async def odd(context: Context):
            context.progress(float("nan"))
            context.progress(1, float("inf"), "caf\\udce9")
            return await context.call("double", '{"number": 2}')

        def busy():
            raise SkillError("Busy.", retryable=1)
    """

    async def double(number: int):
        return 2 * number

    write_pack("pack", source)
    executor, seen = (await start(double, skill_paths=[skills_folder], max_retries=0)).executor, []
    assert (await executor.execute("pack.odd", on_progress=seen.append)).unwrap().output == 4
    assert seen == [(1, None, "caf\\udce9")]
    assert (await executor.execute("pack.busy")).unwrap_err().message == "Busy."
